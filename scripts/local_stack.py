#!/usr/bin/env python3
"""Starts and stops a local AWS (MiniStack, with IAM enforced) with template.yaml deployed on it."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
import urllib.request
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TOOLS = ROOT / ".tools"
STACK = "gridpost"
REGION = "eu-west-1"
# A checkout runs what cargo built; the archive from `make dist` brings its own binaries.
IS_ARCHIVE = (ROOT / "bin").is_dir()
BINARIES = ROOT / "bin" if IS_ARCHIVE else ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug"
FUNCTIONS = BINARIES / "gridpost-functions"


def client_environment(folder: Path, port: int) -> dict[str, str]:
    """Points every AWS client at the emulator, and at nothing else."""
    return {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_REGION": REGION,
        "AWS_DEFAULT_REGION": REGION,
        "AWS_EC2_METADATA_DISABLED": "true",
        "SAM_CLI_TELEMETRY": "0",
        "SAM_CLI_POLL_DELAY": "0.5",
        "__SAM_CLI_APP_DIR": str(folder / "sam"),
        "GRIDPOST_STACK": STACK,
    }


def inherited_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return int(listener.getsockname()[1])


def start_emulator(folder: Path, port: int, launcher: Path | None) -> subprocess.Popen[bytes]:
    settings = {
        "AUTH": "true",
        "BIND_HOST": "127.0.0.1",
        "GATEWAY_PORT": str(port),
        "MINISTACK_HOST": "127.0.0.1",
        "MINISTACK_REGION": REGION,
        "IOT_MTLS_ENABLED": "0",
        "SFTP_ENABLED": "0",
        "LAMBDA_EXECUTOR": "local",
        "DOCKER_HOST": f"unix://{folder}/no-docker.sock",
        "TMPDIR": str(folder / "tmp"),
        # Read at the start, and written only by `save`, which alone ends the emulator gently.
        "PERSIST_STATE": "1",
        "STATE_DIR": str(folder / "state"),
        "S3_DATA_DIR": str(folder / "s3"),
    }
    with (folder / "emulator.log").open("wb") as log:
        emulator = subprocess.Popen(
            [str(TOOLS / "emulator" / "bin" / "python"), *([str(launcher)] if launcher else ["-m", "ministack"])],
            env={**inherited_environment(), **client_environment(folder, port), **settings},
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    (folder / "emulator.json").write_text(json.dumps({"pid": emulator.pid, "started": start_time(emulator.pid)}))
    return emulator


def wait_until_ready(emulator: subprocess.Popen[bytes], folder: Path, port: int) -> None:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    deadline = time.monotonic() + 120
    while emulator.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(OSError):
            opener.open(f"http://127.0.0.1:{port}/_ministack/health", timeout=2).close()
            return
        time.sleep(0.05)
    sys.exit(f"The emulator did not start; see {folder / 'emulator.log'}")


def local_template(folder: Path, binary: Path) -> Path:
    """template.yaml with only each CodeUri changed, to a binary that is already built."""
    bootstrap = folder / "bootstrap"
    shutil.copy(binary, bootstrap)
    if shutil.which("strip"):
        subprocess.run(["strip", bootstrap], check=True)
    with zipfile.ZipFile(folder / "functions.zip", "w") as archive:
        archive.write(bootstrap, "bootstrap")
    bootstrap.unlink()
    template = folder / "template.yaml"
    template.write_text((ROOT / "template.yaml").read_text().replace("CodeUri: functions", "CodeUri: functions.zip"))
    return template


def deploy(folder: Path, port: int, binary: Path, parameters: list[str]) -> None:
    # A recent check keeps SAM from asking the internet for a newer version.
    (folder / "sam" / "metadata.json").write_text(json.dumps({"lastVersionCheck": time.time()}))
    command = [str(TOOLS / "sam" / "bin" / "sam"), "deploy", "--template-file", str(local_template(folder, binary))]
    command += ["--stack-name", STACK, "--resolve-s3", "--capabilities", "CAPABILITY_IAM", "--no-progressbar"]
    command += ["--parameter-overrides", *parameters] if parameters else []
    environment = {**inherited_environment(), **client_environment(folder, port)}
    result = subprocess.run(command, env=environment, cwd=folder, capture_output=True, text=True, check=False)
    (folder / "deploy.log").write_text(result.stdout + result.stderr)
    if result.returncode != 0:
        sys.exit(f"{result.stderr[-2000:]}\nsam deploy failed; see {folder / 'deploy.log'}")


def function_variables(folder: Path, port: int) -> dict[str, str]:
    """What all deployed functions share, which `sam local invoke` then takes from the shell."""
    # Only the emulator's Python has boto3.
    call = f"boto3.client('lambda').get_function_configuration(FunctionName='{STACK}-poll')"
    command = [str(TOOLS / "emulator" / "bin" / "python"), "-c", f"import boto3, json; print(json.dumps({call}))"]
    environment = {**inherited_environment(), **client_environment(folder, port)}
    reply = json.loads(subprocess.run(command, env=environment, capture_output=True, check=True).stdout)
    variables: dict[str, str] = reply["Environment"]["Variables"]
    return {name: value for name, value in variables.items() if name != "GRIDPOST_FUNCTION"}


def write_shell_environment(folder: Path, port: int) -> None:
    for_clients = {**client_environment(folder, port), "GRIDPOST_TEMPLATE": str(folder / "template.yaml")}
    variables = {**function_variables(folder, port), **for_clients}
    lines = ["unset AWS_PROFILE AWS_SESSION_TOKEN"]
    lines += [f"export {name}={shlex.quote(value)}" for name, value in variables.items()]
    # Last on the path, so that the tools' own Python does not replace the user's.
    lines.append(f'export PATH={shlex.quote(str(BINARIES))}:"$PATH":{shlex.quote(str(TOOLS / "sam" / "bin"))}')
    (folder / "env").write_text("\n".join(lines) + "\n")
    (folder / "env.json").write_text(json.dumps(for_clients))


def make_empty(folder: Path) -> None:
    down(folder)
    for name in ("tmp", "state", "s3", "sam"):
        shutil.rmtree(folder / name, ignore_errors=True)
        (folder / name).mkdir(parents=True)


def up(folder: Path, binary: Path, parameters: list[str], launcher: Path | None) -> int:
    """Returns the emulator's port."""
    make_empty(folder)
    port = free_port()
    try:
        wait_until_ready(start_emulator(folder, port, launcher), folder, port)
        deploy(folder, port, binary, parameters)
        write_shell_environment(folder, port)
    except BaseException:
        down(folder)
        raise
    return port


def save(folder: Path, binary: Path, parameters: list[str]) -> None:
    """Deploys, and has the emulator write its state and end."""
    port = up(folder, binary, parameters, launcher=None)
    (folder / "saved-port").write_text(str(port))
    pid = emulator_pid(folder)
    if pid is None:
        sys.exit(f"The emulator ended before it was saved; see {folder / 'emulator.log'}")
    kill([pid], signal.SIGTERM)
    os.waitpid(pid, 0)
    down(folder)


def restore(folder: Path, saved: Path, launcher: Path | None) -> None:
    """Starts an emulator with a copy of a saved deployment, which is several times faster than deploying."""
    make_empty(folder)
    port = free_port()
    # Queues and function URLs have the port in their address.
    saved_port = re.compile(rf"(127\.0\.0\.1|localhost):{(saved / 'saved-port').read_text()}\b")
    for file in (saved / "state").glob("*.json"):
        (folder / "state" / file.name).write_text(saved_port.sub(rf"\1:{port}", file.read_text()))
    shutil.copytree(saved / "state" / "lambda-blobs", folder / "state" / "lambda-blobs", copy_function=os.link)
    try:
        wait_until_ready(start_emulator(folder, port, launcher), folder, port)
    except BaseException:
        down(folder)
        raise
    (folder / "env.json").write_text(json.dumps(client_environment(folder, port)))


def process_table() -> dict[int, int]:
    """The parent of each process that has not ended."""
    table = subprocess.run(["ps", "-A", "-o", "pid=,ppid=,stat="], capture_output=True, text=True, check=True).stdout
    rows = (line.split() for line in table.splitlines())
    return {int(pid): int(parent) for pid, parent, state in rows if not state.startswith("Z")}


def start_time(pid: int) -> str:
    command = ["ps", "-o", "lstart=", "-p", str(pid)]
    return subprocess.run(
        command, env={**os.environ, "TZ": "UTC", "LC_ALL": "C"}, capture_output=True, text=True, check=False
    ).stdout


def descendants(root: int) -> list[int]:
    parents = process_table()
    family = [root]
    for member in family:
        family += [pid for pid, parent in parents.items() if parent == member]
    return family[1:]


def emulator_pid(folder: Path) -> int | None:
    """The emulator that we started, unless its id has passed to another process."""
    with contextlib.suppress(FileNotFoundError):
        noted = json.loads((folder / "emulator.json").read_text())
        if noted["started"] and start_time(noted["pid"]) == noted["started"]:
            return int(noted["pid"])
    return None


def kill(pids: list[int], sign: signal.Signals = signal.SIGKILL) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, sign)


def down(folder: Path) -> None:
    if (pid := emulator_pid(folder)) is not None:
        # Stopped first, so that it starts no further function.
        kill([pid], signal.SIGSTOP)
        family = [*descendants(pid), pid]
        kill(family)
        while set(family) & set(process_table()):
            time.sleep(0.05)
    for name in ("emulator.json", "env", "env.json", "functions.zip", "calls.jsonl"):
        (folder / name).unlink(missing_ok=True)
    shutil.rmtree(folder / "tmp", ignore_errors=True)


def list_functions(folder: Path) -> None:
    pid = emulator_pid(folder)
    print(*(descendants(pid) if pid is not None else []))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    actions = ["up", "down", "save", "restore", "functions"]
    parser.add_argument("action", choices=actions, help="`functions` prints their process ids")
    parser.add_argument("--saved", type=Path, help="for `restore`: the folder that `save` was given")
    parser.add_argument("--folder", type=Path, default=ROOT / ".local", help="where the stack keeps its files")
    parser.add_argument("--binary", type=Path, default=FUNCTIONS, help="the functions' executable")
    parser.add_argument("--parameter", action="append", default=[], metavar="NAME=VALUE")
    parser.add_argument("--launcher", type=Path, help="a Python script that starts the emulator, to watch it")
    arguments = parser.parse_args()
    folder = arguments.folder.resolve()
    if arguments.action == "up":
        up(folder, arguments.binary, arguments.parameter, arguments.launcher)
    elif arguments.action == "save":
        save(folder, arguments.binary, arguments.parameter)
    elif arguments.action == "restore":
        restore(folder, arguments.saved, arguments.launcher)
    elif arguments.action == "down":
        down(folder)
    else:
        list_functions(folder)


if __name__ == "__main__":
    main()
