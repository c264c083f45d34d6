"""Prints what the `handler.py` in a folder returns for an event."""

import json
import runpy
import sys

if __name__ == "__main__":
    handler = runpy.run_path(f"{sys.argv[1]}/handler.py")["handler"]
    print(json.dumps(handler(json.loads(sys.argv[2]), None)))
