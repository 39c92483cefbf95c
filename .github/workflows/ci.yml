name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  everything:
    name: Linux x86-64, every check
    runs-on: ubuntu-latest
    timeout-minutes: 60
    container:
      image: rust:1-bookworm
      # Tests make namespaces, mounts and cgroups, and open perf events.
      options: --privileged --init
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: rustup component add clippy rustfmt
      - run: bash .ci/run
      - run: '"$(cargo xtask install tools)/bin/cargo-deny" check advisories'

  native:
    name: ${{ matrix.runner }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        runner: [windows-latest, macos-latest, ubuntu-24.04-arm]
    env:
      # Only root gets a task port on macOS, or may read any process under Yama.
      CARGO_TARGET_AARCH64_APPLE_DARWIN_RUNNER: sudo -E
      CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER: sudo -E
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      # Not through `cargo xtask`, which would run as root too.
      - run: cargo build --package xtask
      - name: The commands on this platform, with no skips
        run: target/debug/xtask test --package stackglass --test platform
      - name: Every test that this platform can run
        run: CI=false target/debug/xtask test
