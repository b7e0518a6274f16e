name: CI
on:
  pull_request:
  push:
    branches: [main]
permissions:
  contents: read
concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true
env:
  RUSTUP_TOOLCHAIN: "1.95"
defaults:
  run: {shell: bash}
jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component rustfmt,clippy
      - run: .ci/run
        env:
          # The corpus is other people's packages, and is not in the repository.
          XPKG_TEST_CORPUS: none
      - run: scripts/check-package
  advisories:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: conda create --quiet --yes --prefix "$RUNNER_TEMP/deny" --override-channels --channel conda-forge cargo-deny
      - run: '"$RUNNER_TEMP/deny/bin/cargo-deny" --locked check advisories'
  build:
    strategy:
      fail-fast: false
      matrix:
        runner: [macos-15, windows-2025]
    runs-on: ${{ matrix.runner }}
    env:
      # Spares Windows an assembler.
      AWS_LC_SYS_PREBUILT_NASM: "1"
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo run --locked -- lint -f testdata/packages/platform --mirror oci:registry-fixtures/platform
