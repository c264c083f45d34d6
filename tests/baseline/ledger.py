"""gridpost's ledger items, as far as the baseline needs them."""

import hashlib
import os
import secrets
import zlib
from dataclasses import dataclass
from pathlib import Path

import boto3
import orjson

TABLE = os.environ["GRIDPOST_TABLE"]
DICTIONARY = (Path(__file__).parents[2] / "shared/aws/src/dictionary.txt").read_bytes()

dynamodb = boto3.client("dynamodb")


@dataclass
class Item:
    key: str
    body: dict
    revision: str
    spot: str | None


def shard_of(text: str) -> int:
    data = text.encode()
    return int.from_bytes(hashlib.sha256(len(data).to_bytes(8) + data).digest()[:4]) % 16


def decode(attributes: dict) -> Item:
    packed = attributes.get("packed")
    text = zlib.decompressobj(-15, DICTIONARY).decompress(packed["B"]) if packed else attributes["body"]["S"]
    return Item(
        attributes["pk"]["S"], orjson.loads(text), attributes["revision"]["S"], attributes.get("spot", {}).get("S")
    )


def get(*keys: tuple[str, str]) -> list[Item]:
    wanted = {TABLE: {"Keys": [{"pk": {"S": pk}, "sk": {"S": sk}} for pk, sk in keys], "ConsistentRead": True}}
    items = []
    while wanted:
        reply = dynamodb.batch_get_item(RequestItems=wanted)
        items += map(decode, reply["Responses"].get(TABLE, []))
        wanted = reply.get("UnprocessedKeys")
    return items


def query(partition: str) -> list[Item]:
    pages = dynamodb.get_paginator("query").paginate(
        TableName=TABLE,
        KeyConditionExpression="pk = :pk",
        ExpressionAttributeValues={":pk": {"S": partition}},
        ConsistentRead=True,
    )
    return [decode(attributes) for page in pages for attributes in page["Items"]]


def put(item: Item, summary: dict) -> None:
    """Writes an item with its index summary, provided that nobody has changed it."""
    compressor, revision = zlib.compressobj(6, wbits=-15, zdict=DICTIONARY), secrets.token_hex(8)
    texts = {"pk": item.key, "sk": "-", "revision": revision, "spot": item.spot}
    attributes = {name: {"S": text} for name, text in texts.items()} | {
        "shelf": {"S": f"due#{shard_of(summary['id'])}"},
        "summary": {"S": orjson.dumps(summary).decode()},
        "format": {"N": "2"},
        "packed": {"B": compressor.compress(orjson.dumps(item.body)) + compressor.flush()},
    }
    condition = {"ConditionExpression": "revision = :r", "ExpressionAttributeValues": {":r": {"S": item.revision}}}
    dynamodb.put_item(TableName=TABLE, Item=attributes, **condition)
    item.revision = revision
