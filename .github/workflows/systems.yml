# Builds and tests on real Windows and macOS. `.ci/run` has the checks that need Linux and root.
name: systems

on: [push, pull_request]

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-latest, windows-latest, macos-latest]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 60
    steps:
      # The fixtures and the vectors are compared byte for byte.
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
      - run: cargo clippy --workspace --locked --all-targets -- -D warnings
      - run: cargo test --workspace --locked
      - name: The state folder admits only its owner
        if: runner.os == 'Windows'
        run: |
          cargo run --locked -p lanfirst -- --state-dir state group new office | Out-Null
          foreach ($path in @('state') + (Get-ChildItem state/groups).FullName) {
            $rules = (Get-Acl $path).Access
            if ($rules.Count -ne 1) { throw "$path admits $($rules.IdentityReference)" }
          }
      - name: The firewall's rules can be read
        if: runner.os == 'Windows'
        run: |
          $answer = cargo run --locked -p lanfirst -- firewall --json | Select-Object -First 1 | ConvertFrom-Json
          if ($answer.message -like '*PowerShell*') { throw $answer.message }
          exit 0
