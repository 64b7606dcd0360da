# Tests Outlast on real Linux, macOS and Windows, and builds each one's packages. It publishes nothing.
name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

env:
  RUSTUP_TOOLCHAIN: "1.95"
  CARGO_INCREMENTAL: "0"
  CARGO_PROFILE_DEV_DEBUG: "0"
  # Windows runners have no assembler for aws-lc.
  AWS_LC_SYS_PREBUILT_NASM: "1"
  # Files that the programs embed must not get CRLF line endings in a Windows checkout.
  GIT_CONFIG_COUNT: "1"
  GIT_CONFIG_KEY_0: core.autocrlf
  GIT_CONFIG_VALUE_0: "false"

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-15, windows-2025]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: actions/setup-node@v5
        with:
          node-version: "22"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo build --locked --bins
      - name: Prepare the SDKs
        working-directory: sdk/node
        run: |
          npm ci --ignore-scripts
          node node_modules/typescript/bin/tsc
          python -m pip install --constraint ../../tests/sdk/requirements.txt httpx
          python -c 'import sys; print(f"OUTLAST_PYTHON={sys.executable}")' >>"$GITHUB_ENV"
          node --print '"OUTLAST_NODE=" + process.execPath' >>"$GITHUB_ENV"
      - name: Run the tests that every platform must pass, with those of the SDKs
        run: cargo test --locked --package outlast-platform-tests -- --include-ignored
        env:
          OUTLAST_BIN: ${{ github.workspace }}/target/debug/outlast${{ runner.os == 'Windows' && '.exe' || '' }}
      - name: Run all the tests
        if: runner.os == 'Linux'
        run: |
          # Some tests make user namespaces, which Ubuntu restricts.
          sudo sysctl --write kernel.apparmor_restrict_unprivileged_userns=0
          cargo test --workspace

  packages:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: actions/setup-node@v5
        with:
          node-version: "22"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: python packages/build target/dist
      - uses: actions/upload-artifact@v4
        with:
          name: packages-${{ matrix.os }}
          path: target/dist
          if-no-files-found: error
      - run: python tests/packages target/dist

  # Packs one platform again beside the others, so that the main npm package depends on them all.
  gather:
    needs: packages
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          pattern: packages-*
          path: target/parts
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - name: Pack again
        run: |
          mkdir target/dist
          cp target/parts/*/*.whl target/parts/*/outlast-[a-z]*.tgz target/dist
          tar -xzf target/dist/outlast-linux-x64-*.tgz -C target
          rm target/dist/*linux*x86_64.whl
          packages/build target/dist --programs target/package/bin
      - run: tests/packages target/dist
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: target/dist
          if-no-files-found: error
