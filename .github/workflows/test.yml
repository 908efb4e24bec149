name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-java@v4
        with:
          distribution: temurin
          java-version: 17
      - name: Use the minimum Rust version
        run: |
          version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
          rustup toolchain install "$version" --profile minimal --component clippy,rustfmt
          rustup override set "$version"
      - name: cargo xtask test
        run: bash .ci/run ${{ github.event_name == 'push' && '--full' || '' }}

  # These run on the runner's own, current Rust.
  check:
    strategy:
      fail-fast: false
      matrix:
        task: [semver, package, peers]
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          # The baseline is an old commit, and cargo cannot install from a shallow clone.
          fetch-depth: 0
      - if: matrix.task == 'semver'
        run: cargo install --locked cargo-semver-checks
      - if: matrix.task == 'peers'
        uses: actions/setup-go@v5
        with:
          go-version-file: bench/clients/go/go.mod
          cache: false
      - run: cargo xtask ${{ matrix.task }}

  # The harness runs Kafka on Linux alone, so these have the tests that need no Kafka.
  portable:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      # Tests read the manual and the samples byte for byte.
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
      - name: Build the command line, and so every library but for Kerberos
        run: cargo build --locked -p tidegate-cli
      - name: Test the client and the testkit
        run: cargo test --locked --no-fail-fast --all-features -p tidegate -p tidegate-wire -p tidegate-testkit
      # Their tests link the harness, which needs Unix.
      - if: runner.os == 'macOS'
        name: Test the schemas and the logins
        run: >-
          cargo test --locked --no-fail-fast -p tidegate-schema -p tidegate-auth
          --features avro,json-schema,prost-0-14,aws,azure,google
