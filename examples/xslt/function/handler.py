"""A gridpost mapping function that runs XSLT 1.0.

The parameter `stylesheet` names a file in `stylesheets/`. The other parameters, and the delivery's facts, become the
stylesheet's own. It can read no file and reach no network.
"""

import functools
from pathlib import Path
from typing import Any

from lxml import etree

STYLESHEETS = {path.name: path for path in (Path(__file__).parent / "stylesheets").glob("*.xsl*")}
FACTS = ("message_id", "namespace_id", "message_type", "receiver", "interface", "datasource", "received_at")
MEDIA_TYPES = {"xml": "application/xml", "html": "text/html", "text": "text/plain"}
XSL = {"xsl": "http://www.w3.org/1999/XSL/Transform"}


def parser() -> etree.XMLParser:
    return etree.XMLParser(resolve_entities=False, no_network=True, load_dtd=False)


@functools.cache
def compiled(name: str) -> tuple[etree.XSLT, str]:
    """The stylesheet, and the content type of what it writes."""
    if name not in STYLESHEETS:
        raise ValueError(f"there is no stylesheet {name!r}; there are {sorted(STYLESHEETS)}")
    sheet = etree.fromstring(STYLESHEETS[name].read_bytes(), parser())
    # lxml would run a later version as far as it can, and silently give another result.
    versions = sheet.xpath("(/xsl:stylesheet | /xsl:transform)/@version | //@xsl:version", namespaces=XSL)
    if any(float(version) != 1 for version in versions) or sheet.xpath("//xsl:value-of/@separator", namespaces=XSL):
        raise ValueError(f"{name} is not XSLT 1.0, which is all that this function runs")
    # The access control below holds only once it runs.
    if sheet.xpath("xsl:include | xsl:import", namespaces=XSL):
        raise ValueError(f"{name} includes another file; make it one")
    method = sheet.xpath("string(xsl:output/@method)", namespaces=XSL) or "xml"
    media_type = sheet.xpath("string(xsl:output/@media-type)", namespaces=XSL) or MEDIA_TYPES[method]
    # gridpost sends UTF-8, so the declaration may say nothing else.
    for output in sheet.xpath("xsl:output", namespaces=XSL):
        output.set("encoding", "UTF-8")
    return etree.XSLT(sheet, access_control=etree.XSLTAccessControl.DENY_ALL), f"{media_type}; charset=utf-8"


def handler(event: dict[str, Any], _context: object) -> dict[str, str]:
    parameters = {**{name: event.get(name) or "" for name in FACTS}, **event["parameters"]}
    transform, content_type = compiled(parameters.pop("stylesheet", ""))
    texts = {name: etree.XSLT.strparam(str(value)) for name, value in parameters.items()}
    result = transform(etree.fromstring(event["document"], parser()), **texts)
    return {"body": bytes(result).decode(), "content_type": content_type}
