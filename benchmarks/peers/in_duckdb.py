"""Prints each arm's totals as DuckDB finds them."""

import json
import sys
from pathlib import Path

import duckdb

query = Path(__file__).with_name("totals.sql").read_text()
result = duckdb.execute(query, {"logs": f"{sys.argv[1]}/sessions/*/events.ndjson"})
names = [column[0] for column in result.description]
print(json.dumps([dict(zip(names, row, strict=True)) for row in result.fetchall()]))
