"""The benchmark's baseline: `process` in Python, for a valid EO message with one receiver.

It makes the same AWS calls and writes the same record. Every other case is an error here, which only flatters it.
"""

import os
import secrets
import uuid
import zlib
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from functools import cache

import boto3
import ledger
import orjson
import points
from aws_lambda_powertools import Logger
from aws_lambda_powertools.utilities.batch import BatchProcessor, EventType, process_partial_response
from aws_lambda_powertools.utilities.data_classes.sqs_event import SQSRecord
from aws_lambda_powertools.utilities.typing import LambdaContext
from botocore.config import Config
from documents import MessageType

BUCKET = os.environ["GRIDPOST_DATA_BUCKET"]
QUEUES = os.environ["GRIDPOST_INBOUND_QUEUE_URL"].removesuffix("integration-service-inbound.fifo")
LIGHT_BYTES = 2 * 1024 * 1024
GZIP = 31

# It is the default over TLS, which the emulator lacks.
s3, sqs = boto3.client("s3", config=Config(s3={"payload_signing_enabled": False})), boto3.client("sqs")
logger, processor = Logger(), BatchProcessor(EventType.SQS)


def now(seconds_ahead: float = 0) -> str:
    return (datetime.now(UTC) + timedelta(seconds=seconds_ahead)).isoformat(timespec="milliseconds")[:23] + "Z"


def read_object(key: str) -> bytes:
    found = s3.get_object(Bucket=BUCKET, Key=key)
    body = found["Body"].read()
    return zlib.decompress(body, GZIP) if found.get("ContentEncoding") == "gzip" else body


@cache
def configuration(version: int) -> dict:
    return orjson.loads("".join(chunk.body["text"] for chunk in ledger.query(f"config#{version}")))


@cache
def message_type(version: int, namespace: str, name: str) -> MessageType:
    config = configuration(version)
    settings = config["config_sets"][config["namespaces"][namespace]["config_set"]]["message_types"][name]
    first = settings["versions"][0]
    return MessageType(first, config["schemas"][first["schema"]], lambda sha256: read_object(f"config/files/{sha256}"))


def new_job() -> dict:
    counts = dict.fromkeys(("attempts", "spent", "failures", "crashes", "sweeps"), 0)
    return {"due": now(), "lease": None, "sweep_at": now(30), **counts}


def note(message: dict, event: str, **details: object) -> None:
    message["history"].append({"number": len(message["history"]) + 1, "at": now(), "event": event, **details})


def record_of(message: dict, kind: MessageType, document: object) -> dict:
    hub = message["origin"]["hub"]
    return {
        "format_version": 1,
        "message_id": message["id"],
        "replay_of": None,
        "hub_message_id": hub["hub_id"],
        "connection_id": hub["connection"],
        "inbound_source": hub["inbound_source"],
        "namespace_id": message["resolved"],
        "polled_namespace_id": message["polled"],
        "payload_sha256": message["payload"]["sha256"],
        **{name: message[name] for name in ("message_type", "qos", "queue_name", "received_at", "datasources")},
        "fields": {name: next(iter(kind.select(document, it)), None) for name, it in kind.version["fields"].items()},
        "readings": kind.readings(document),
    }


def process(item: ledger.Item, version: int, seconds_left: float, is_first_receipt: bool) -> str:
    """Claims, decides, stores the record and hands over. Returns the receiver."""
    message_id, message, job = item.body["id"], item.body, item.body["job"]
    if message["stage"] != "process" or job["lease"]:
        raise ValueError("it is not ready")
    lease = {"token": secrets.randbits(64), "until": now(seconds_left + 5)}
    job.update(lease=lease, sweep_at=lease["until"], attempts=job["attempts"] + 1, spent=job["spent"] + 1)
    if not is_first_receipt or message["payload"]["size"] >= LIGHT_BYTES:
        ledger.put(item)

    namespace, name = message["polled"], message["message_type"]
    kind = message_type(version, namespace, name)
    document = kind.document_in(read_object(f"payloads/{message_id}.xml"))
    datasources = list(dict.fromkeys(kind.select(document, kind.version["datasource"])))
    owners = ledger.get(*((f"owners#{it}", "-") for it in datasources))
    if sum(any(holder["namespace"] == namespace for holder in it.body["all"]) for it in owners) != len(datasources):
        raise ValueError("unknown_datasource")
    routes = enumerate(configuration(version)["namespaces"][namespace]["routes"])
    [(index, route)] = [(index, it) for index, it in routes if it["message_type"] == name and not it["when"]]
    pair = {"receiver": route["receiver"], "interface": route["interface"]}
    message.update(resolved=namespace, audited_under=namespace, datasources=datasources, gzips_record=True)
    record = record_of(message, kind, document)

    note(message, "namespace_resolved", reason="the polled namespace has its datasources")
    note(message, "validated", schema=kind.version["schema"], config_version=version)
    target, root = {**pair, "route": index}, kind.version["root"]
    message["stage"] = {"carry_out": {"config_version": version, "root": root, "targets": [target], "branches_made": 0}}
    ledger.put(item)

    points.enter(message, record["readings"], pair, version)
    if ledger.get(("config", "-"))[0].body["version"] != version:
        raise ValueError("the owners may have changed")

    key = f"records/namespace={namespace}/{message_id}.json.gz"
    body = zlib.compress(orjson.dumps(record), level=6, wbits=GZIP)
    labels = {"ContentType": "application/json", "ContentEncoding": "gzip"}
    s3.put_object(Bucket=BUCKET, Key=key, Body=body, IfNoneMatch="*", **labels)
    note(message, "persisted", record_key=key)
    delivery = {"message_id": message_id, "parent_message_id": None, **target, "qos": "EO", "queue_name": None}
    note(message, "routed", deliveries=[delivery])
    message.update(stage={"deliver": "receiver_queue"}, pair=pair, job=new_job(), ack="pending", owes_ack=True)
    message["lodged_ack"] = {"created_at": now(), "root": root, "rejection": None, "job": new_job()}
    ledger.put(item)
    return pair["receiver"]


def handler(event: dict, context: LambdaContext) -> dict:
    version = ledger.get(("config", "-"))[0].body["version"]
    rings = defaultdict(list)
    keys = {(f"message#{orjson.loads(record['body'])['message']}", "-") for record in event["Records"]}
    items = {item.body["id"]: item for item in ledger.get(*keys)}

    def handle(record: SQSRecord) -> None:
        message_id = record.json_body["message"]
        is_first_receipt = record.attributes.approximate_receive_count == "1"
        receiver = process(items[message_id], version, context.get_remaining_time_in_millis() / 1000, is_first_receipt)
        rings[f"receiver-{receiver}"].append({"message": message_id})
        rings["acknowledgements"].append({"acknowledgement": message_id})

    response = process_partial_response(event, handle, processor, context)
    for queue, bodies in rings.items():
        entries = [
            {"Id": name, "MessageGroupId": name, "MessageDeduplicationId": name, "MessageBody": body}
            for name, body in ((str(uuid.uuid4()), orjson.dumps(body).decode()) for body in bodies)
        ]
        if sqs.send_message_batch(QueueUrl=f"{QUEUES}{queue}.fifo", Entries=entries).get("Failed"):
            logger.warning("could not ring; sweep will")
    return response
