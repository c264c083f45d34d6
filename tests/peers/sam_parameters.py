"""Prints what SAM's own parser makes of the words after `--parameter-overrides`."""

import json
import shlex
import sys

from samcli.cli.types import CfnParameterOverridesType

print(json.dumps(CfnParameterOverridesType().convert(tuple(shlex.split(sys.argv[1])), None, None)))
