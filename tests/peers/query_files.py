"""Runs one query in DuckDB, and prints each row as JSON."""

import json
import sys

import duckdb

connection = duckdb.connect(config={"autoinstall_known_extensions": False})
for row in connection.sql(sys.argv[1]).fetchall():
    print(json.dumps(row, default=str))
