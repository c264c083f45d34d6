#!/usr/bin/env python3
"""Shows that the tests bite: each deliberate break in tests/simulation/mutants.toml must fail one.

A copy of the checkout gets all the breaks at once, each behind a switch, so that it compiles only once.
"""

import argparse
import itertools
import json
import os
import shutil
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
COPY = ROOT / ".local" / "mutants"
SOURCE = Path("shared")
SWITCH = """
pub(crate) fn is_mutant(number: usize) -> bool {
    static CHOSEN: std::sync::LazyLock<Option<usize>> =
        std::sync::LazyLock::new(|| std::env::var("MUTANT").ok()?.parse().ok());
    *CHOSEN == Some(number)
}
"""


@dataclass
class Mutant:
    number: int
    name: str
    file: str
    old: str
    new: str
    within: str = ""


def read_mutants() -> list[Mutant]:
    table = tomllib.loads((ROOT / "tests/simulation/mutants.toml").read_text())
    return [Mutant(number, name, **keys) for number, (name, keys) in enumerate(table.items())]


def span_of(mutant: Mutant, text: str) -> tuple[int, int]:
    context = mutant.within or mutant.old
    if text.count(context) != 1 or mutant.old not in context:
        sys.exit(f"{mutant.name}: {mutant.file} must have `{context}` exactly once")
    start = text.index(context) + context.index(mutant.old)
    return start, start + len(mutant.old)


def mutated_sources(mutants: list[Mutant]) -> dict[str, str]:
    sources = {mutant.file: (ROOT / SOURCE / mutant.file).read_text() for mutant in mutants}
    spans = [(span_of(mutant, sources[mutant.file]), mutant) for mutant in mutants]
    spans.sort(key=lambda entry: (entry[1].file, entry[0]), reverse=True)
    for ((start, _), later), ((_, end), earlier) in itertools.pairwise(spans):
        if later.file == earlier.file and start < end:
            sys.exit(f"{earlier.name} and {later.name} change the same text")
    for (start, end), mutant in spans:
        switched = f"(if crate::is_mutant({mutant.number}) {{ {mutant.new} }} else {{ {mutant.old} }})"
        sources[mutant.file] = sources[mutant.file][:start] + switched + sources[mutant.file][end:]
    return sources


def build(sources: dict[str, str]) -> str:
    """Returns the path of the tests' executable."""
    shutil.rmtree(COPY, ignore_errors=True)
    for name in ["cli", "functions", "shared", "tests"]:
        shutil.copytree(ROOT / name, COPY / name)
    shutil.copy(ROOT / "Cargo.lock", COPY)
    # Under another version its crates share the checkout's built dependencies, and replace none of its own.
    manifest = (ROOT / "Cargo.toml").read_text().replace('\nversion = "', '\nversion = "99', 1)
    (COPY / "Cargo.toml").write_text(manifest)
    for file, text in sources.items():
        (COPY / SOURCE / file).write_text(text)
    for crate in {Path(file).parts[0] for file in sources}:
        library = COPY / SOURCE / crate / "src/lib.rs"
        library.write_text("#![allow(warnings)]\n" + library.read_text() + SWITCH)
    command = ["cargo", "test", "--release", "-p", "gridpost-simulation", "--test", "pipeline", "--no-run"]
    command += ["--message-format=json-render-diagnostics"]
    environment = {"CARGO_TARGET_DIR": str(ROOT / "target"), **os.environ}
    built = subprocess.run(command, cwd=COPY, env=environment, stdout=subprocess.PIPE, check=True)
    messages = [json.loads(line) for line in built.stdout.splitlines()]
    return str(next(message["executable"] for message in messages if message.get("executable")))


def first_failure(executable: str, number: int | None) -> str | None:
    environment = {**os.environ, "MUTANT": str(number)}
    # A break may make the pipeline spin, and that must not pass for a failed test.
    command = ["timeout", "300", executable]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as tests:
        failure = next((line.split()[1] for line in tests.stdout or [] if line.endswith("... FAILED\n")), None)
        if failure:
            tests.terminate()
    if not failure and tests.returncode != 0:
        sys.exit(f"the tests ended with status {tests.returncode}, and none failed")
    return failure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the breaks to try; all if none is named")
    parser.add_argument("--check", action="store_true", help="only see that each break still fits the source")
    arguments, mutants = parser.parse_args(), read_mutants()
    if unknown := set(arguments.names) - {mutant.name for mutant in mutants}:
        sys.exit(f"there is no break named {', '.join(sorted(unknown))}")
    sources = mutated_sources(mutants)
    if arguments.check:
        return
    executable = build(sources)
    if failure := first_failure(executable, None):
        sys.exit(f"{failure} fails with no break at all")
    survivors = 0
    for mutant in mutants:
        if mutant.name in arguments.names or not arguments.names:
            failure = first_failure(executable, mutant.number)
            survivors += failure is None
            print(f"{mutant.name:44} {failure or 'SURVIVED'}", flush=True)
    sys.exit(f"breaks that failed no test: {survivors}" if survivors else 0)


if __name__ == "__main__":
    main()
