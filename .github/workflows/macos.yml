# Builds and tests natively on Apple silicon. GitHub's runners are virtual machines with no
# Neural Engine, so `doctor` is only a report there.
name: macOS

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: macos-15
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: ./dev run
      - run: ./dev test
      - run: ./dev run doctor
        continue-on-error: true
