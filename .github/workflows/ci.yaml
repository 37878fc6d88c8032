name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
    - uses: actions/checkout@v4
      # scripts/public-api builds the first release.
      with: {fetch-depth: 0}
    - uses: actions/setup-go@v5
      with: {go-version-file: tests/clients/go.work, cache: false}
    - run: sudo --preserve-env env "PATH=$PATH" "HOME=$HOME" .ci/run

  kind:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        kubernetes: [v1.31.9, v1.34.0]
    steps:
    - uses: actions/checkout@v4
    - uses: helm/kind-action@v1
      with: {install_only: true, version: v0.30.0}
    - run: make kind-test KIND_IMAGE=kindest/node:${{ matrix.kubernetes }}
