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
    - run: make chaos test-packaged test-random test-model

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
        # A node image is built for one release of kind, and a tag can be pushed again for a later one.
        include:
        - {kubernetes: v1.31.12, kind: v0.30.0, digest: 0f5cc49c5e73c0c2bb6e2df56e7df189240d83cf94edfa30946482eb08ec57d2}
        - {kubernetes: v1.34.0, kind: v0.30.0, digest: 7416a61b42b1662ca6ca89f02028ac133a309a2a30ba309614e8ec94d976dc5a}
        - {kubernetes: v1.35.8, kind: v0.33.0, digest: 07b2536e30b803ed61d1677a79df6115f798ce64c80f9e22f6ed45afd09323c0}
        - {kubernetes: v1.36.4, kind: v0.33.0, digest: 099e049362a1526b2db71494e1947aae99bd16290d7c895f2b7ea312e3cbfaed}
        - {kubernetes: v1.37.0, kind: v0.33.0, digest: a1ed56cfb0e7b93589bdf97c8cd566405a265939e3620fc4f5de89adff580ae5}
    steps:
    - uses: actions/checkout@v4
    - uses: helm/kind-action@v1
      with: {install_only: true, version: "${{ matrix.kind }}"}
    - run: make kind-test KIND_IMAGE=kindest/node:${{ matrix.kubernetes }}@sha256:${{ matrix.digest }}
