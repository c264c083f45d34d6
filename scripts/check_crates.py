#!/usr/bin/env python3
"""Fails on files that import each other in a circle, a crate that re-exports another, and a test that never runs."""

import graphlib
import re
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
NOT_CODE = re.compile(r'//[^\n]*|r(#+)".*?"\1|\'\\?"\'|"(?:\\.|[^"\\])*"', re.DOTALL)
INLINE_TESTS = re.compile(r"#\[cfg\(test\)\]\s*mod \w+ \{.*", re.DOTALL)
USE = re.compile(r"(pub(?:\([\w: ]+\))? )?\buse ([^;]+);")
INLINE_PATH = re.compile(r"(?<!\$)\b(?:crate|super)(?:::\w+)+")

Module = tuple[str, ...]


def paths_in(tree: str) -> list[list[str]]:
    """`a::{b, c::d}` has the paths `a::b` and `a::c::d`."""
    paths: list[list[str]] = []
    prefixes: list[list[str]] = [[]]
    segments: list[str] = []
    for token in [*re.findall(r"\w+|[{},*]", re.sub(r" as \w+", "", tree)), ","]:
        if token == "{":
            prefixes.append(prefixes[-1] + segments)
            segments = []
        elif token in ",}":
            if segments:
                paths.append(prefixes[-1] + segments)
            segments = []
            if token == "}":
                prefixes.pop()
        else:
            segments.append(token)
    return paths


class Crate:
    def __init__(self, source: Path) -> None:
        self.files: dict[Module, Path] = {}
        for file in source.rglob("*.rs"):
            module = file.relative_to(source).with_suffix("").parts
            if module[0] != "bin":
                self.files[module[:-1] if module[-1] in ("mod", "lib", "main") else module] = file
        self.code = {
            module: INLINE_TESTS.sub("", NOT_CODE.sub("", file.read_text())) for module, file in self.files.items()
        }

    def home_of(self, path: list[str], module: Module) -> Module | None:
        """The file that defines what a path in `module` names, if this crate has it."""
        if path[0] not in ("crate", "self", "super") and (*module, path[0]) not in self.files:
            return None
        for segment in path:
            if segment == "crate":
                module = ()
            elif segment == "super":
                module = module[:-1]
            elif (*module, segment) in self.files:
                module = (*module, segment)
            elif segment != "self":
                return self.behind_re_export(module, segment)
        return module

    def behind_re_export(self, module: Module, name: str) -> Module | None:
        for visibility, tree in USE.findall(self.code[module]):
            for path in paths_in(tree):
                if visibility and path[-1] == name:
                    return self.home_of(path, module)
        return module

    def imports_of(self, module: Module) -> set[Module]:
        code = self.code[module]
        paths = [path for visibility, tree in USE.findall(code) if not visibility for path in paths_in(tree)]
        paths += [path.split("::") for path in INLINE_PATH.findall(USE.sub("", code))]
        homes = (self.home_of(path, module) for path in paths)
        return {home for home in homes if home is not None and home != module}

    def faults(self) -> list[str]:
        faults = []
        for module, code in self.code.items():
            for visibility, tree in USE.findall(code):
                if visibility and tree.startswith("gridpost_"):
                    faults.append(f"{self.name_of(module)} re-exports {tree}")
        imports = {module: self.imports_of(module) for module in self.files}
        while circle := circle_in(imports):
            faults.append("these import each other: " + " -> ".join(self.name_of(module) for module in circle))
            imports[circle[0]].remove(circle[1])
        return faults

    def name_of(self, module: Module) -> str:
        return str(self.files[module].relative_to(ROOT))


def circle_in(imports: dict[Module, set[Module]]) -> list[Module]:
    try:
        graphlib.TopologicalSorter(imports).prepare()
    except graphlib.CycleError as error:
        return list(reversed(error.args[1]))
    return []


def tests_left_out(source: Path) -> list[str]:
    """A crate builds faster with `test = false` and `doctest = false`, and then must have no such test."""
    manifest = tomllib.loads((source.parent / "Cargo.toml").read_text())
    targets = [manifest.get("lib", {}), *manifest.get("bin", [])]
    faults = []
    for key, sign in (("test", r"#\[(tokio::)?test\b"), ("doctest", r"//[/!] ```(rust)?\n(?!\s*[^/\s])")):
        if any(target.get(key) is False for target in targets):
            files = (file for file in source.rglob("*.rs") if re.search(sign, file.read_text()))
            faults += [f"{file.relative_to(ROOT)} has a test; remove `{key} = false` from its crate" for file in files]
    return faults


def test_binaries_left_out() -> list[str]:
    """The Makefile runs the test binaries of these two crates by name."""
    named = {ROOT / "tests/tests/deployed", ROOT / "tests/simulation/tests/pipeline"}
    others = {entry for binary in named for entry in binary.parent.iterdir()} - named
    return [f"`make test` would not run {entry.relative_to(ROOT)}; move it into its sibling" for entry in others]


def main() -> None:
    sources = sorted([*ROOT.glob("*/src"), *ROOT.glob("shared/*/src"), *ROOT.glob("tests/*/src")])
    faults = [fault for source in sources for fault in Crate(source).faults() + tests_left_out(source)]
    faults += test_binaries_left_out()
    sys.exit("\n".join(faults) or 0)


if __name__ == "__main__":
    main()
