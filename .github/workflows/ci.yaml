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
    timeout-minutes: 60
    steps:
    - uses: actions/checkout@v4
    - uses: actions/setup-go@v5
      with: {go-version-file: tests/clients/go.work, cache: false}
    - run: sudo --preserve-env env "PATH=$PATH" "HOME=$HOME" .ci/run

  slow:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
    - uses: actions/checkout@v4
      # tests/packaged lets cargo clone the checkout.
      with: {fetch-depth: 0}
    - run: make test-packaged test-random test-model

  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
    - uses: actions/checkout@v4
    - run: make test-image-size

  kind:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        # A node image is built for one release of kind.
        include:
        - {kubernetes: v1.31.12, kind: v0.30.0}
        - {kubernetes: v1.34.0, kind: v0.30.0}
        - {kubernetes: v1.35.8, kind: v0.33.0}
        - {kubernetes: v1.36.4, kind: v0.33.0}
        - {kubernetes: v1.37.0, kind: v0.33.0}
    steps:
    - uses: actions/checkout@v4
    - uses: helm/kind-action@v1
      with: {install_only: true, version: "${{ matrix.kind }}"}
    - run: make kind-test KIND_IMAGE=kindest/node:${{ matrix.kubernetes }}
