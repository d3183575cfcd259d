# Real machines of the three systems, held to the answers that Linux records.
name: platforms

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  record:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: python -m pip install --editable ".[testing]" ml_dtypes
      - run: python -m tests.platforms record answers.pickle --programs 600
      - uses: actions/upload-artifact@v4
        with:
          name: answers
          path: answers.pickle

  replay:
    needs: record
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, windows-2025]
        python: ["3.13", "3.14t"]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/download-artifact@v4
        with:
          name: answers
      - run: python -m pip install --editable ".[testing]" ml_dtypes pytest
      - run: python examples/demo.py
      - run: python -m tests.platforms replay answers.pickle
      - run: python -m pytest -m "not long" tests/runtime tests/codegen/loading tests/command tests/api tests/stored
