name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    container:
      image: debian:bookworm
      options: --init
    env:
      CCACHE_DIR: /var/cache/ccache
    steps:
      - name: Install git and ruff
        run: |
          apt-get update -qq
          apt-get install -qq --no-install-recommends ca-certificates git pipx
          PIPX_BIN_DIR=/usr/local/bin pipx install ruff
          git config --system --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # tests/release builds an earlier commit
      - uses: actions/cache@v4
        with:
          path: ${{ env.CCACHE_DIR }}
          key: ccache-${{ github.sha }}
          restore-keys: ccache-
      - run: .ci/run
