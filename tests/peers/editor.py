"""Holds a configuration folder to the JSON Schemas in its json-schemas/, as an editor would. Prints what is wrong."""

import json
import sys
import tomllib
from pathlib import Path

from jsonschema import Draft202012Validator

SCHEMAS = {
    "service.toml": "service",
    "config_sets/*": "config_set",
    "connections/*": "connection",
    "schedules/*": "schedules",
    "routes/*": "routes",
    "receivers/*": "receiver",
}

folder, wrong = Path(sys.argv[1]), []
for pattern, name in SCHEMAS.items():
    schema = json.loads((folder / "json-schemas" / f"{name}.json").read_text())
    Draft202012Validator.check_schema(schema)
    for file in sorted(folder.glob(pattern)):
        content = (tomllib if file.suffix == ".toml" else json).loads(file.read_text())
        if not Draft202012Validator(schema).is_valid(content):
            wrong.append(str(file.relative_to(folder)))
print(json.dumps(wrong))
