# A tag such as v1.2.3 makes a release, with an archive and a wheel for each system, and pushes the image.
# Set the repository's variable IMAGE_REGISTRY to the host of GitHub's container registry.
name: release

on:
  push:
    tags: ["v[0-9]*"]

permissions: {}

env:
  REGISTRY: ${{ vars.IMAGE_REGISTRY }}

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: read
    outputs:
      image: ${{ steps.image.outputs.name }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: The tag is the crate's version
        run: |
          version=$(cargo metadata --no-deps --format-version 1 | jq -r '.packages[] | select(.name == "withy").version')
          if [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "::error::The tag is $GITHUB_REF_NAME, but Cargo.toml has $version."
            exit 1
          fi
      - id: image
        name: Name the image
        run: |
          : "${REGISTRY:?Set the variable IMAGE_REGISTRY in the settings of the repository.}"
          echo "name=$REGISTRY/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}" >> "$GITHUB_OUTPUT"

  archive:
    needs: check
    strategy:
      matrix:
        # A binary needs a C library as new as the one that it was built with, and Debian 12's is older than the runners'.
        include:
          - { runner: ubuntu-24.04, container: "rust:1.95-bookworm" }
          - { runner: ubuntu-24.04-arm, container: "rust:1.95-bookworm" }
          - { runner: macos-15, container: "" }
          - { runner: macos-15-intel, container: "" }
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    timeout-minutes: 90
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - if: runner.os == 'macOS'
        run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: |
          archive=$(deploy/archive dist)
          deploy/wheel "$archive"
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.runner }}
          path: dist
          if-no-files-found: error

  # Each is built on its own kind of processor, since compiling under emulation takes hours.
  image:
    needs: [check, archive]
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, arch: amd64 }
          - { runner: ubuntu-24.04-arm, arch: arm64 }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    permissions:
      contents: read
      packages: write
    env:
      IMAGE: ${{ needs.check.outputs.image }}-${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: |
          docker build --tag "$IMAGE" --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .
          docker run --rm "$IMAGE" --version
      - name: Push
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
          docker push "$IMAGE"

  publish:
    needs: [check, archive, image]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
      packages: write
    env:
      GH_REPO: ${{ github.repository }}
      GH_TOKEN: ${{ github.token }}
      IMAGE: ${{ needs.check.outputs.image }}
    steps:
      - uses: actions/download-artifact@v7
        with:
          path: dist
          merge-multiple: true
      - name: Give both images one name
        run: |
          docker login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          docker buildx imagetools create --tag "$IMAGE" "$IMAGE-amd64" "$IMAGE-arm64"
      - name: Make the release
        run: |
          flags=(--verify-tag --generate-notes)
          if [[ $GITHUB_REF_NAME == *-* ]]; then
            flags+=(--prerelease)
          fi
          gh release create "$GITHUB_REF_NAME" "${flags[@]}" dist/*
