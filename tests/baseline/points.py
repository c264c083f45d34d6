"""The index by point, for a document with one point and no gaps."""

from datetime import datetime, timedelta
from itertools import groupby
from operator import itemgetter

import ledger

LABELS = itemgetter("product", "direction", "unit", "business_type")
WEEK = timedelta(days=8)
LAST_MILLISECOND = 999_999_999_999_999


def runs_of(readings: list[dict]) -> list[dict]:
    runs = []
    for labels, group in groupby(readings, LABELS):
        own = list(group)
        digest = ledger.hash_of(*(label or "" for label in labels)).hex()[:12]
        runs.append({"labels": digest, "start": own[0]["start"], "end": own[-1]["end"], "readings": len(own)})
    return sorted(runs, key=itemgetter("labels"))


def sort_key(start: datetime, end: datetime, received_at: datetime) -> str:
    millisecond = int(end.timestamp()) * 1000
    if end - start > WEEK or received_at - end < -WEEK:
        return f"u{LAST_MILLISECOND - millisecond:015}"
    return f"{'l' if received_at - end > WEEK else 't'}{millisecond:015}"


def enter(message: dict, readings: list[dict], pair: dict, version: int) -> None:
    [point] = message["datasources"]
    runs = runs_of(readings)
    span = {"valid_from": min(run["start"] for run in runs), "valid_to": max(run["end"] for run in runs)}
    routed = {
        "namespace": message["resolved"],
        "message_type": message["message_type"],
        "rank": {"turn": [message["received_at"], message["ordinal"]], "document": message["id"]},
        "qos": message["qos"],
        "pairs": [pair],
        "payload_key": f"payloads/{message['id']}.xml",
        "wrapper": message["payload"].get("wrapper"),
        "config_version": version,
        "runs": runs,
    }
    entry = {"point": point, "message_id": message["id"], "received_at": message["received_at"], "span": span}
    sort = sort_key(*map(datetime.fromisoformat, (*span.values(), message["received_at"])))
    ledger.create(f"point#{point}", f"{sort}#{message['id']}", entry | {"routed": routed})
