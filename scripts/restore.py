"""The steps of a restore that no template can take. `make restore-table` and `make deploy` run them, on SAM's Python."""

from __future__ import annotations

import argparse
import json
import sys
from datetime import datetime
from pathlib import Path
from typing import Any

import boto3
from botocore.exceptions import BotoCoreError, ClientError
from cfnlint.decode import cfn_yaml

TEMPLATE = Path(__file__).resolve().parent.parent / "template.yaml"
# A large table takes hours.
PATIENCE = {"Delay": 2, "MaxAttempts": 6 * 3600}
# By logical id: the property that names the resource.
DATA = {"Ledger": "TableName", "DataBucket": "BucketName", "AuditBucket": "BucketName"}


def time_with_offset(text: str) -> datetime:
    time = datetime.fromisoformat(text)
    if time.tzinfo is None:
        raise argparse.ArgumentTypeError(f"{text} needs an offset, such as Z or +01:00")
    return time


def restore_table(stack: str, at: datetime) -> None:
    """Prints the new table's name. Nothing uses it yet."""
    [described] = boto3.client("cloudformation").describe_stacks(StackName=stack)["Stacks"]
    [source] = [it["OutputValue"] for it in described["Outputs"] if it["OutputKey"] == "LedgerTable"]
    name = f"{stack}-Ledger-restored-{int(at.timestamp())}"
    tables = boto3.client("dynamodb")
    tables.restore_table_to_point_in_time(SourceTableName=source, TargetTableName=name, RestoreDateTime=at)
    print(f"Restoring {source} as {name}", file=sys.stderr)
    tables.get_waiter("table_exists").wait(TableName=name, WaiterConfig=PATIENCE)
    print(name)


def prepare_table(name: str) -> None:
    """Gives a restored table the settings that it lacks, and prints the parameters that make a stack use it."""
    tables = boto3.client("dynamodb")

    def describe() -> Any:
        tables.get_waiter("table_exists").wait(TableName=name, WaiterConfig=PATIENCE)
        return tables.describe_table(TableName=name)["Table"]

    # The waiter would wait for hours for a name that is mistyped.
    tables.describe_table(TableName=name)
    if not describe().get("StreamSpecification", {}).get("StreamEnabled"):
        stream = {"StreamEnabled": True, "StreamViewType": "NEW_AND_OLD_IMAGES"}
        tables.update_table(TableName=name, StreamSpecification=stream)
    if not describe().get("DeletionProtectionEnabled"):
        tables.update_table(TableName=name, DeletionProtectionEnabled=True)
    if tables.describe_time_to_live(TableName=name)["TimeToLiveDescription"]["TimeToLiveStatus"] == "DISABLED":
        expiry = {"Enabled": True, "AttributeName": "expires_at"}
        tables.update_time_to_live(TableName=name, TimeToLiveSpecification=expiry)
    recovery = {"PointInTimeRecoveryEnabled": True}
    tables.update_continuous_backups(TableName=name, PointInTimeRecoverySpecification=recovery)
    print(f"RestoredTable={name} RestoredTableStreamArn={describe()['LatestStreamArn']}")


def left_by(stack: str, named: dict[str, str]) -> dict[str, str]:
    """The table and the buckets, by logical id. CloudFormation names each after its stack and that id."""
    pages = boto3.client("dynamodb").get_paginator("list_tables").paginate()
    names = [name for page in pages for name in page["TableNames"]]
    names += [bucket["Name"] for bucket in boto3.client("s3").list_buckets()["Buckets"]]
    found = {}
    for logical_id in DATA:
        candidates = [name for name in names if name.lower().startswith(f"{stack}-{logical_id}-".lower())]
        if logical_id in named:
            candidates = [name for name in names if name == named[logical_id]]
        if len(candidates) != 1:
            sys.exit(
                f"For the {logical_id} of {stack} there is {' and '.join(candidates) or 'nothing'}. "
                f'Name the one that was last in use: TAKE_OVER="{logical_id}=NAME".'
            )
        [found[logical_id]] = candidates
    return found


def last_parameters(stack: str) -> dict[str, str]:
    """CloudFormation remembers a deleted stack for 90 days."""
    stacks = boto3.client("cloudformation")
    pages = stacks.get_paginator("list_stacks").paginate(StackStatusFilter=["DELETE_COMPLETE"])
    deleted = [it for page in pages for it in page["StackSummaries"] if it["StackName"] == stack]
    if not deleted:
        print(f"The parameters of {stack} are not known any more, so only those in PARAMETERS count.", file=sys.stderr)
        return {}
    last = max(deleted, key=lambda it: it["CreationTime"])
    [described] = stacks.describe_stacks(StackName=last["StackId"])["Stacks"]
    parameters = {it["ParameterKey"]: it["ParameterValue"] for it in described.get("Parameters", [])}
    return {name: value for name, value in parameters.items() if not name.startswith("RestoredTable")}


def has_data(stack: str) -> bool:
    try:
        resources = boto3.client("cloudformation").describe_stack_resources(StackName=stack)["StackResources"]
    except ClientError as error:
        if "does not exist" in str(error):
            return False
        raise
    return any(it["LogicalResourceId"] == "DataBucket" for it in resources)


def take_over(stack: str, named: dict[str, str]) -> None:
    """Makes a stack of only the table and the buckets, which a deployment then completes."""
    if has_data(stack):
        print(f"The stack {stack} has its table and its buckets already.", file=sys.stderr)
        return
    found = left_by(stack, named)
    full = cfn_yaml.load(str(TEMPLATE))
    template = {section: full[section] for section in ("Parameters", "Conditions")}
    template["Resources"] = {logical_id: full["Resources"][logical_id] for logical_id in DATA}
    parameters = {name: value for name, value in last_parameters(stack).items() if name in full["Parameters"]}
    imports = [
        {
            "LogicalResourceId": logical_id,
            "ResourceType": full["Resources"][logical_id]["Type"],
            "ResourceIdentifier": {key: found[logical_id]},
        }
        for logical_id, key in DATA.items()
    ]
    stacks = boto3.client("cloudformation")
    change_set = stacks.create_change_set(
        StackName=stack,
        ChangeSetName=f"take-over-{int(datetime.now().timestamp())}",
        ChangeSetType="IMPORT",
        TemplateBody=json.dumps(template),
        Parameters=[{"ParameterKey": name, "ParameterValue": value} for name, value in parameters.items()],
        ResourcesToImport=imports,
    )["Id"]
    stacks.get_waiter("change_set_create_complete").wait(ChangeSetName=change_set, WaiterConfig=PATIENCE)
    # CloudFormation gives no policy to a bucket that has one. The deployment that follows writes both again.
    for logical_id in ("DataBucket", "AuditBucket"):
        boto3.client("s3").delete_bucket_policy(Bucket=found[logical_id])
    stacks.execute_change_set(ChangeSetName=change_set)
    stacks.get_waiter("stack_import_complete").wait(StackName=stack, WaiterConfig=PATIENCE)
    print(f"The stack {stack} has taken over {', '.join(found.values())}.", file=sys.stderr)


def resource_names(words: list[str]) -> dict[str, str]:
    named = dict(word.partition("=")[::2] for word in words if word != "yes")
    if unknown := set(named) - set(DATA):
        sys.exit(f"TAKE_OVER is `yes`, or any of {', '.join(f'{it}=NAME' for it in DATA)}; not {', '.join(unknown)}.")
    return named


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stack", required=True)
    steps = parser.add_subparsers(dest="step", required=True)
    steps.add_parser("restore-table").add_argument("AT", type=time_with_offset)
    steps.add_parser("prepare-table").add_argument("table")
    steps.add_parser("take-over").add_argument("names", nargs="+")
    arguments = parser.parse_args()
    try:
        if arguments.step == "restore-table":
            restore_table(arguments.stack, arguments.AT)
        elif arguments.step == "prepare-table":
            prepare_table(arguments.table)
        else:
            take_over(arguments.stack, resource_names(arguments.names))
    except (BotoCoreError, ClientError) as error:
        sys.exit(f"{arguments.step} failed: {error}")


if __name__ == "__main__":
    main()
