name: build

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile default
      - run: scripts/lint.sh
      # Ubuntu lacks some of the counterparts, and with CI unset their tests are named and left out.
      - run: env -u CI scripts/test.sh

  build:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-22.04, windows-2022, macos-14]
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo build --release --locked
      - run: target/release/orecart mine --local --devices cpu --blocks 1
      - if: runner.os == 'Linux'
        run: scripts/package.sh packages target/release/orecart
      - if: runner.os != 'Linux'
        run: |
          mkdir packages orecart
          cp -r README.md LICENSE-* docs orecart
          cp "target/release/orecart${{ runner.os == 'Windows' && '.exe' || '' }}" orecart
          tar -czf "packages/orecart-$RUNNER_ARCH-$RUNNER_OS.tar.gz" orecart
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.os }}
          path: packages

  release:
    if: startsWith(github.ref, 'refs/tags/v')
    needs: [test, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: packages
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" --draft --repo "$GITHUB_REPOSITORY" packages/*
        env:
          GH_TOKEN: ${{ github.token }}
