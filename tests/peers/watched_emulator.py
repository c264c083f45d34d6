"""Runs the emulator, and notes in calls.jsonl each kind of call that a function makes, with IAM's verdict on it."""

import json
import re

from ministack import app
from ministack.core import iam_evaluator
from ministack.core.responses import get_account_id

enforce = iam_evaluator.enforce
seen = set()


def enforce_and_note(access_key, action, service, region, resource_arn="*", service_context=None):
    denial = enforce(access_key, action, service, region, resource_arn, service_context)
    caller = getattr(iam_evaluator.resolve_principal(access_key or "", get_account_id()), "arn", "")
    if role := re.search(r"assumed-role/gridpost-(\w+Role)-", caller):
        # One object of each folder stands for the rest.
        resource = re.sub(r"^(arn:aws:s3:::[^/]+/[^/]+/(parts/)?).*", r"\1*", resource_arn)
        line = json.dumps({"role": role[1], "action": action, "resource": resource, "is_denied": denial is not None})
        if line not in seen:
            seen.add(line)
            with open("calls.jsonl", "a") as file:
                print(line, file=file)
    return denial


iam_evaluator.enforce = enforce_and_note
app.main()
