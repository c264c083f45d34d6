"""Sets up and reads the local stack's IAM, mappings, logs and storage. Each command prints one JSON value."""

import gzip
import io
import json
import sys
import zipfile
from pathlib import Path

import boto3

OTHER_ACCOUNT = "111111111111"


def policy(statement):
    return json.dumps({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", **statement}]})


def user(name, *policy_arns):
    iam = boto3.client("iam")
    iam.create_user(UserName=name)
    for arn in policy_arns:
        iam.attach_user_policy(UserName=name, PolicyArn=arn)
    key = iam.create_access_key(UserName=name)["AccessKey"]
    return {"AWS_ACCESS_KEY_ID": key["AccessKeyId"], "AWS_SECRET_ACCESS_KEY": key["SecretAccessKey"]}


def holders_of(policy_arn):
    return [it["UserName"] for it in boto3.client("iam").list_entities_for_policy(PolicyArn=policy_arn)["PolicyUsers"]]


def other_account():
    """The emulator takes a key of twelve digits as the owner of that account."""
    return boto3.Session(aws_access_key_id=OTHER_ACCOUNT, aws_secret_access_key="test")


def partner():
    """A bucket, a queue and a role that may write to both."""
    iam, s3, sqs = (other_account().client(name) for name in ("iam", "s3", "sqs"))
    s3.create_bucket(Bucket="partner", CreateBucketConfiguration={"LocationConstraint": "eu-west-1"})
    trust = {
        "Action": "sts:AssumeRole",
        "Principal": {"AWS": "arn:aws:iam::000000000000:root"},
        "Condition": {"StringEquals": {"sts:ExternalId": "agreed"}},
    }
    role = iam.create_role(RoleName="inbox", AssumeRolePolicyDocument=policy(trust))["Role"]
    writing = policy({"Action": ["s3:PutObject", "sqs:SendMessage"], "Resource": "*"})
    iam.put_role_policy(RoleName="inbox", PolicyName="write", PolicyDocument=writing)
    return {"role_arn": role["Arn"], "queue_url": sqs.create_queue(QueueName="partner")["QueueUrl"]}


def partner_offers(name, text):
    """A file in the partner's bucket, whose role may read from now on. It still may not delete."""
    reading = policy({"Action": ["s3:ListBucket", "s3:GetObject"], "Resource": "*"})
    other_account().client("iam").put_role_policy(RoleName="inbox", PolicyName="read", PolicyDocument=reading)
    return other_account().client("s3").put_object(Bucket="partner", Key=name, Body=text.encode())["ETag"]


def partner_holds(queue_url):
    objects = other_account().client("s3").list_objects_v2(Bucket="partner").get("Contents", [])
    messages = other_account().client("sqs").receive_message(QueueUrl=queue_url).get("Messages", [])
    return {"keys": [item["Key"] for item in objects], "bodies": [message["Body"] for message in messages]}


def python_function(name, timeout, folder, *packages):
    """A function made of a folder with a `handler.py`, and the folders of the packages that it imports."""
    code = io.BytesIO()
    with zipfile.ZipFile(code, "w") as archive:
        for root, base in [(Path(folder), folder), *((Path(it), Path(it).parent) for it in packages)]:
            for path in root.rglob("*"):
                archive.write(path, path.relative_to(base))
    trust = policy({"Action": "sts:AssumeRole", "Principal": {"Service": "lambda.amazonaws.com"}})
    role = boto3.client("iam").create_role(RoleName=name, AssumeRolePolicyDocument=trust)["Role"]["Arn"]
    settings = {"Runtime": "python3.13", "Handler": "handler.handler", "Role": role, "Timeout": int(timeout)}
    function = boto3.client("lambda").create_function(FunctionName=name, Code={"ZipFile": code.getvalue()}, **settings)
    return function["FunctionArn"]


def concurrency(name, count):
    return boto3.client("lambda").put_function_concurrency(FunctionName=name, ReservedConcurrentExecutions=int(count))


def delete_mappings():
    client = boto3.client("lambda")
    for mapping in client.list_event_source_mappings()["EventSourceMappings"]:
        client.delete_event_source_mapping(UUID=mapping["UUID"])


def logs():
    client = boto3.client("logs")
    groups = [group["logGroupName"] for group in client.describe_log_groups()["logGroups"]]
    pages = (page for name in groups for page in client.get_paginator("filter_log_events").paginate(logGroupName=name))
    return [event["message"] for page in pages for event in page["events"]]


def versions(bucket):
    """The key of each version of each object, with its content and its metadata as text."""
    s3 = boto3.client("s3")
    pages = s3.get_paginator("list_object_versions").paginate(Bucket=bucket)
    found = []
    for version in (version for page in pages for version in page.get("Versions", [])):
        stored = s3.get_object(Bucket=bucket, Key=version["Key"], VersionId=version["VersionId"])
        body = stored["Body"].read()
        content = gzip.decompress(body) if body.startswith(b"\x1f\x8b") else body
        found.append([version["Key"], content.decode(errors="replace") + str(stored["Metadata"])])
    return found


def may_delete(bucket, prefix, key_id, secret):
    [version, *_] = boto3.client("s3").list_object_versions(Bucket=bucket, Prefix=prefix)["Versions"]
    s3 = boto3.client("s3", aws_access_key_id=key_id, aws_secret_access_key=secret)
    try:
        s3.delete_object(Bucket=bucket, Key=version["Key"], VersionId=version["VersionId"])
    except s3.exceptions.ClientError:
        return False
    return True


def keys(table):
    pages = boto3.client("dynamodb").get_paginator("scan").paginate(TableName=table)
    return [{"partition": item["pk"]["S"], "sort": item["sk"]["S"]} for page in pages for item in page["Items"]]


def table_settings(table):
    tables = boto3.client("dynamodb")
    backups = tables.describe_continuous_backups(TableName=table)["ContinuousBackupsDescription"]
    return {
        "expiry": tables.describe_time_to_live(TableName=table)["TimeToLiveDescription"]["TimeToLiveStatus"],
        "recovery": backups["PointInTimeRecoveryDescription"]["PointInTimeRecoveryStatus"],
    }


if __name__ == "__main__":
    everything = [user, holders_of, partner, partner_holds, python_function, concurrency, delete_mappings, logs]
    everything += [partner_offers, versions, may_delete, keys, table_settings]
    commands = {command.__name__: command for command in everything}
    print(json.dumps(commands[sys.argv[1]](*sys.argv[2:])))
