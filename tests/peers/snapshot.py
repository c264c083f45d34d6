"""`snapshot.py save|load|ring FILE`: saves what a local stack holds, loads its items and objects, or sends its rings."""

import base64
import gzip
import hashlib
import json
import sys
from pathlib import Path

import boto3

dynamodb, s3, sqs = (boto3.client(name) for name in ("dynamodb", "s3", "sqs"))
stack = boto3.client("cloudformation").describe_stacks(StackName="gridpost")["Stacks"][0]
outputs = {output["OutputKey"]: output["OutputValue"] for output in stack["Outputs"]}


def stored():
    for page in dynamodb.get_paginator("scan").paginate(TableName=outputs["LedgerTable"]):
        for item in page["Items"]:
            if "packed" in item:
                item["packed"]["B"] = base64.b64encode(item["packed"]["B"]).decode()
            yield {"item": item}
    for bucket in ("DataBucket", "AuditBucket"):
        for entry in s3.list_objects_v2(Bucket=outputs[bucket]).get("Contents", []):
            found = s3.get_object(Bucket=outputs[bucket], Key=entry["Key"])
            row = {"bucket": bucket, "key": entry["Key"], "type": found["ContentType"]}
            body = found["Body"].read()
            if found.get("ContentEncoding") == "gzip":
                row["is_gzipped"] = True
                body = gzip.decompress(body)
            yield row | {"text": body.decode()}
    for message in sqs.receive_message(QueueUrl=outputs["InboundQueueUrl"], MaxNumberOfMessages=10).get("Messages", []):
        yield {"ring": message["Body"]}


def load(row):
    if item := row.get("item"):
        if "packed" in item:
            item["packed"]["B"] = base64.b64decode(item["packed"]["B"])
        # The file outlives the ledger's retention.
        item.pop("expires_at", None)
        dynamodb.put_item(TableName=outputs["LedgerTable"], Item=item)
    elif bucket := row.get("bucket"):
        body = row["text"].encode()
        content = {"Body": gzip.compress(body), "ContentEncoding": "gzip"} if row.get("is_gzipped") else {"Body": body}
        s3.put_object(Bucket=outputs[bucket], Key=row["key"], ContentType=row["type"], **content)


def ring(row):
    if body := row.get("ring"):
        name = hashlib.sha256(body.encode()).hexdigest()
        sqs.send_message(
            QueueUrl=outputs["InboundQueueUrl"], MessageBody=body, MessageGroupId=name, MessageDeduplicationId=name
        )


action, file = sys.argv[1], Path(sys.argv[2])
if action == "save":
    file.write_text("".join(json.dumps(row, separators=(",", ":")) + "\n" for row in stored()))
else:
    for line in file.read_text().splitlines():
        {"load": load, "ring": ring}[action](json.loads(line))
