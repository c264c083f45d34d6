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
SOURCE = Path(__file__).parents[2] / "shared/aws/src"
DICTIONARY = (SOURCE / "dictionary-3.txt").read_bytes() + (SOURCE / "dictionary.txt").read_bytes()

dynamodb = boto3.client("dynamodb")


@dataclass
class Item:
    key: str
    body: dict
    revision: str
    entry: dict[str, str]


def hash_of(*parts: str) -> bytes:
    return hashlib.sha256(b"".join(len(data).to_bytes(8) + data for data in map(str.encode, parts))).digest()


def decode(attributes: dict) -> Item:
    packed = attributes.get("packed")
    text = zlib.decompressobj(-15, DICTIONARY).decompress(packed["B"]) if packed else attributes["body"]["S"]
    entry = {name: attributes[name]["S"] for name in ("shelf", "spot", "summary") if name in attributes}
    return Item(attributes["pk"]["S"], orjson.loads(text), attributes["revision"]["S"], entry)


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


def attributes_of(body: dict, **texts: str | None) -> dict:
    compressor = zlib.compressobj(6, wbits=-15, zdict=DICTIONARY)
    packed = compressor.compress(orjson.dumps(body)) + compressor.flush()
    return {name: {"S": text} for name, text in texts.items()} | {"format": {"N": "3"}, "packed": {"B": packed}}


def create(partition: str, sort: str, body: dict) -> None:
    attributes = attributes_of(body, pk=partition, sk=sort, revision=secrets.token_hex(8))
    dynamodb.put_item(TableName=TABLE, Item=attributes, ConditionExpression="attribute_not_exists(pk)")


def put(item: Item) -> None:
    """Writes an item whose index entry is fresh, provided that nobody has changed it."""
    revision = secrets.token_hex(8)
    attributes = attributes_of(item.body, pk=item.key, sk="-", revision=revision, **item.entry)
    condition = {"ConditionExpression": "revision = :r", "ExpressionAttributeValues": {":r": {"S": item.revision}}}
    dynamodb.put_item(TableName=TABLE, Item=attributes, **condition)
    item.revision = revision
