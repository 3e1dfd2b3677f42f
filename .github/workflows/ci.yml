name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    # Debian, whose packages the tests take their servers from.
    container: rust:1.95-bookworm
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/cache@v4
        with:
          path: ~/.cache/idempot
          key: ${{ hashFiles('Cargo.lock', 'tests/servers/*') }}
      - run: |
          git config --global --add safe.directory "$PWD"
          rustup component add clippy rustfmt
          bash .ci/run
