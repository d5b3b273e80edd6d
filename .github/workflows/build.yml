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
        os: [ubuntu-24.04, windows-2022, macos-15]
    runs-on: ${{ matrix.os }}
    # macOS is not a supported platform, so a release does not wait for it.
    continue-on-error: ${{ startsWith(matrix.os, 'macos') }}
    env:
      # Otherwise Windows needs Visual C++'s runtime.
      CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUSTFLAGS: -C target-feature=+crt-static
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      # HiveOS's oldest images are Ubuntu 18.04, with glibc 2.27.
      - if: runner.os == 'Linux'
        run: |
          docker run --rm -v "$PWD:/source" -v "$(rustc --print sysroot):/rust:ro" -w /source ubuntu:18.04 sh -ec '
            apt-get update && apt-get install -y build-essential ca-certificates
            PATH=/rust/bin:$PATH cargo build --release --locked'
      - if: runner.os != 'Linux'
        run: cargo build --release --locked
      - run: target/release/orecart mine --local --devices cpu --blocks 1
      - if: runner.os == 'Linux'
        run: scripts/package.sh packages target/release/orecart
      - if: runner.os != 'Linux'
        run: mkdir packages orecart && cp -r README.md LICENSE-* docs orecart
      - if: runner.os == 'Windows'
        run: |
          cp target/release/orecart.exe packaging/windows/start.bat orecart
          7z a packages/orecart-windows.zip orecart
      - if: runner.os == 'macOS'
        run: cp target/release/orecart orecart && tar -czf packages/orecart-macos.tar.gz orecart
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
