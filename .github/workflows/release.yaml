# Needs the repository variables REGISTRY and IMAGE (the name without a tag), and the secrets REGISTRY_USER and
# REGISTRY_TOKEN.
name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
env:
  IMAGE: ${{ vars.IMAGE }}

jobs:
  version:
    runs-on: ubuntu-24.04
    steps:
    - uses: actions/checkout@v4
    - name: Check that the tag is the version
      run: |
        grep -qx "appVersion: ${GITHUB_REF_NAME#v}" manifests/chart/Chart.yaml

  # Each architecture builds on a runner of its own, and so can run what it built.
  linux:
    needs: version
    strategy:
      matrix:
        include:
        - {arch: amd64, runner: ubuntu-24.04}
        - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    env:
      ARCH: ${{ matrix.arch }}
    steps:
    - uses: actions/checkout@v4
    - uses: docker/login-action@v3
      with:
        registry: ${{ vars.REGISTRY }}
        username: ${{ secrets.REGISTRY_USER }}
        password: ${{ secrets.REGISTRY_TOKEN }}
    - name: Build and push the image, and build the command
      run: |
        image=$IMAGE:${GITHUB_REF_NAME#v}-$ARCH
        docker build --tag "$image" .
        docker run --rm "$image" --version
        docker push "$image"
        docker build --target command --output "$RUNNER_TEMP/command" .
        cp "$RUNNER_TEMP/command/fencepost" "fencepost-linux-$ARCH"
    - uses: actions/upload-artifact@v4
      with:
        name: linux-${{ matrix.arch }}
        path: fencepost-linux-${{ matrix.arch }}
        if-no-files-found: error

  macos:
    needs: version
    runs-on: macos-15
    steps:
    - uses: actions/checkout@v4
    - name: Build the command for Apple silicon and for Intel
      run: |
        rustup toolchain install
        rustup target add x86_64-apple-darwin
        cargo build --locked --release --bin fencepost --target aarch64-apple-darwin --target x86_64-apple-darwin
        cp target/aarch64-apple-darwin/release/fencepost fencepost-darwin-arm64
        cp target/x86_64-apple-darwin/release/fencepost fencepost-darwin-amd64
        ./fencepost-darwin-arm64 --version
    - uses: actions/upload-artifact@v4
      with: {name: macos, path: fencepost-darwin-*, if-no-files-found: error}

  publish:
    needs: [linux, macos]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
    - uses: actions/checkout@v4
    - uses: actions/download-artifact@v4
      with: {path: dist, merge-multiple: true}
    - uses: docker/login-action@v3
      with:
        registry: ${{ vars.REGISTRY }}
        username: ${{ secrets.REGISTRY_USER }}
        password: ${{ secrets.REGISTRY_TOKEN }}
    - name: Publish one tag for both images, the binaries, the manifests and the chart
      env:
        GH_TOKEN: ${{ github.token }}
      run: |
        image=$IMAGE:${GITHUB_REF_NAME#v}
        docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
        # An artifact loses its mode.
        chmod +x dist/fencepost-*
        dist/fencepost-linux-amd64 manifests --image "$image" >dist/fencepost.yaml
        sed -i "s|repository: localhost/fencepost|repository: $IMAGE|" manifests/chart/values.yaml
        helm package manifests/chart --destination dist
        (cd dist && sha256sum -- * >../SHA256SUMS)
        gh release create "$GITHUB_REF_NAME" --generate-notes dist/* SHA256SUMS
