"""Validation, paths and readings, with everything compiled once."""

import re
from collections.abc import Callable
from datetime import datetime, timedelta

from lxml import etree

PARSER = etree.XMLParser(resolve_entities=False, no_network=True, remove_blank_text=True)


class Files(etree.Resolver):
    def __init__(self, files: dict[str, bytes]) -> None:
        self.files = files

    def resolve(self, url: str, _id: str, context: object) -> object:
        return self.resolve_string(self.files[url], context, base_url=url)


class MessageType:
    def __init__(self, version: dict, digests: dict[str, str], read_file: Callable[[str], bytes]) -> None:
        files = {path: read_file(digest) for path, digest in digests.items()}
        parser = etree.XMLParser(no_network=True)
        parser.resolvers.add(Files(files))
        self.version = version
        self.schema = etree.XMLSchema(etree.fromstring(files[version["schema"]], parser, base_url=version["schema"]))
        self.prefix = "{" + version["root"]["xml_namespace"] + "}"
        self.xpaths: dict[str, etree.XPath] = {}

    def document_in(self, payload: bytes) -> etree._Element:
        envelope = etree.fromstring(payload, PARSER)
        if envelope.getroottree().docinfo.doctype:
            raise ValueError("dtd_forbidden")
        document = next(envelope.iter(self.prefix + self.version["root"]["local"]))
        self.schema.assertValid(document)
        return document

    def select(self, document: etree._Element, expression: str) -> list[str]:
        if expression not in self.xpaths:
            # lxml would take an absolute path from the envelope.
            relative = expression.replace("/*/", "./", 1)
            self.xpaths[expression] = etree.XPath(relative, namespaces=self.version["xml_namespaces"])
        return [node.text for node in self.xpaths[expression](document)]

    def readings(self, document: etree._Element) -> list[dict]:
        names = {None: self.prefix[1:-1]}
        position, quantity, status = (self.prefix + name for name in ("position", "quantity", "validationStatus"))
        series = document.find("Measurement_Series", names)
        start, end = (datetime.fromisoformat(time.text) for time in series.find("DateAndOrTime", names))
        readings, boundaries = [], {}
        for detail in series.iterfind("Detail_Series", names):
            step = timedelta(minutes=int(re.fullmatch(r"PT(\d+)M", detail.findtext("resolution", None, names))[1]))
            if step not in boundaries:
                count = (end - start) // step
                boundaries[step] = [(start + index * step).isoformat()[:19] + "Z" for index in range(count + 1)]
            times, seen = boundaries[step], set()
            labels = {
                "series": series.findtext("mRID", None, names),
                "datasource": series.findtext("MarketEvaluationPoint/mRID", None, names),
                "unit": detail.findtext("Product/measureUnit", None, names),
                "product": detail.findtext("Product/identification", None, names),
                "business_type": series.findtext("businessType", None, names),
                "direction": detail.findtext("FlowDirection/direction", None, names),
            }
            for point in detail.iterchildren(self.prefix + "Point"):
                values = {child.tag: child.text for child in point}
                index = int(values[position])
                if index in seen or not 0 < index < len(times):
                    raise ValueError("invalid_series")
                seen.add(index)
                own = {"start": times[index - 1], "end": times[index]}
                readings.append({**labels, **own, "quantity": values[quantity], "quality": values.get(status)})
        return readings
