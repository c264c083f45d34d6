"""Prints libxml2's verdict on each document in a JSON list, against the schema named first."""

import json
import sys

from lxml import etree


def verdict(schema, document):
    try:
        return "valid" if schema.validate(etree.fromstring(document.encode())) else "schema_invalid"
    except etree.XMLSyntaxError:
        return "not_well_formed"


if __name__ == "__main__":
    schema = etree.XMLSchema(file=sys.argv[1])
    with open(sys.argv[2], encoding="utf-8") as documents:
        print("\n".join(verdict(schema, document) for document in json.load(documents)))
