"""Refuses, before the long build, a stack name or parameters that would lose data or fail halfway through a deployment.

A template's own rules can neither compare numbers nor see the stack's name. Runs on SAM's Python.
"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

import boto3
from botocore.exceptions import BotoCoreError, ClientError
from cfnlint.decode import cfn_yaml

TEMPLATE = Path(__file__).resolve().parent.parent / "template.yaml"
# A queue's name has room for 80 characters.
LONGEST_STACK_NAME = 80 - len("-integration-service-inbound.fifo")
TIMEOUTS = ("WorkerTimeoutSeconds", "VisibilityTimeoutSeconds")
RETENTIONS = ("LedgerRetentionDays", "ObjectRetentionDays")


def deployed_parameters(stack: str) -> dict[str, str]:
    """`sam deploy` keeps these where it is given no other. It also says what is wrong if AWS does not answer."""
    try:
        [described] = boto3.client("cloudformation").describe_stacks(StackName=stack)["Stacks"]
    except (BotoCoreError, ClientError):
        return {}
    return {parameter["ParameterKey"]: parameter["ParameterValue"] for parameter in described.get("Parameters", [])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stack", help="without it, the parameters are for a new local stack")
    parser.add_argument("parameters", nargs="*", metavar="NAME=VALUE")
    arguments = parser.parse_args()
    if len(arguments.stack or "") > LONGEST_STACK_NAME:
        sys.exit(f"The stack's name may have at most {LONGEST_STACK_NAME} characters, to fit in its queues' names.")

    values = {name: str(it.get("Default")) for name, it in cfn_yaml.load(str(TEMPLATE))["Parameters"].items()}
    values |= deployed_parameters(arguments.stack) if arguments.stack else {}
    restored_table = values["RestoredTable"]
    for parameter in arguments.parameters:
        name, _, value = parameter.removeprefix("ParameterKey=").replace(",ParameterValue=", "=").partition("=")
        values[name] = value
    if values["RestoredTable"] != restored_table:
        sys.exit(
            "Set RestoredTable with RESTORED_TABLE=NAME. It cannot be emptied, or the stack would get an empty table."
        )
    for name in TIMEOUTS:
        if not values[name].isdecimal():
            sys.exit(f"{name} must be a whole number of seconds, not {values[name]!r}.")
    worker, visibility = (int(values[name]) for name in TIMEOUTS)
    if visibility < worker:
        sys.exit(
            f"VisibilityTimeoutSeconds ({visibility}) may not be below WorkerTimeoutSeconds ({worker}), "
            f"or Lambda refuses the queues' mappings. Add VisibilityTimeoutSeconds={6 * worker}."
        )
    for name in RETENTIONS:
        if not values[name].isdecimal():
            sys.exit(f"{name} must be a whole number of days, not {values[name]!r}.")
    ledger, objects = (int(values[name]) for name in RETENTIONS)
    if 0 < objects < ledger:
        sys.exit(
            f"ObjectRetentionDays ({objects}) may not be below LedgerRetentionDays ({ledger}), "
            f"or messages lose their payloads. Set it to 0, which keeps them for ever, or to at least {ledger}."
        )


if __name__ == "__main__":
    main()
