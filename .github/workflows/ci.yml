name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        id: python
        with:
          python-version: "3.11"
      - run: rustup toolchain install 1.95.0 --profile minimal --component clippy,rustfmt && rustup default 1.95.0
      - name: Cache the compiled dependencies
        uses: Swatinem/rust-cache@v2
        with:
          cache-on-failure: true
      - name: Cache the Python tools
        uses: actions/cache@v4
        with:
          path: .tools
          key: tools-${{ runner.os }}-${{ steps.python.outputs.python-version }}-${{ hashFiles('tools/*.txt') }}
      - run: bash .ci/run
