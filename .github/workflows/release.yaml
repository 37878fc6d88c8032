# Needs the repository variables REGISTRY and IMAGE (the name without a tag), and the secrets REGISTRY_USER and
# REGISTRY_TOKEN.
name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: write

jobs:
  release:
    runs-on: ubuntu-24.04
    env:
      IMAGE: ${{ vars.IMAGE }}
    steps:
    - uses: actions/checkout@v4
    - name: Check that the tag is the version
      run: |
        grep -qx "appVersion: ${GITHUB_REF_NAME#v}" manifests/chart/Chart.yaml
        echo "VERSION=${GITHUB_REF_NAME#v}" >>"$GITHUB_ENV"
    - uses: docker/login-action@v3
      with:
        registry: ${{ vars.REGISTRY }}
        username: ${{ secrets.REGISTRY_USER }}
        password: ${{ secrets.REGISTRY_TOKEN }}
    - name: Build and push the image
      run: |
        docker build --tag "$IMAGE:$VERSION" .
        docker push "$IMAGE:$VERSION"
    - name: Publish the binary, the manifests and the chart
      env:
        GH_TOKEN: ${{ github.token }}
      run: |
        mkdir dist
        docker cp "$(docker create "$IMAGE:$VERSION"):/fencepost" dist/fencepost-linux-amd64
        dist/fencepost-linux-amd64 manifests --image "$IMAGE:$VERSION" >dist/fencepost.yaml
        sed -i "s|repository: localhost/fencepost|repository: $IMAGE|" manifests/chart/values.yaml
        helm package manifests/chart --destination dist
        (cd dist && sha256sum -- * >../SHA256SUMS)
        gh release create "$GITHUB_REF_NAME" --generate-notes dist/* SHA256SUMS
