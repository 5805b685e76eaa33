# Written by `xtask ci github` from .config/gates.toml.
name: gates
"on":
  pull_request: null
  push:
    branches: ["main"]
  workflow_dispatch:
    inputs:
      tag:
        description: Version in the package name. Any but dev is optimised
        type: string
        default: dev
concurrency:
  group: ${{ github.workflow }}-${{ github.event.pull_request.number || github.run_id }}
  cancel-in-progress: ${{ startsWith(github.event_name, 'pull_request') }}
permissions:
  contents: read
jobs:
  gates:
    name: gates (${{ matrix.cell }}, ${{ matrix.os }})
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: true
      matrix:
        include:
          - {cell: "all", os: linux, runner: "ubuntu-latest"}
          - {cell: "all", os: windows, runner: "windows-latest"}
    timeout-minutes: 420
    env:
      GATES_PARAM_TAG: ${{ inputs.tag }}
      GATES_VAR_CARGO_TARGET_DIR: ${{ vars.CARGO_TARGET_DIR }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - id: rust
        if: runner.os == 'Linux'
        run: echo "version=$(rustc -V)" >> "$GITHUB_OUTPUT"
      - id: rust-windows
        if: runner.os == 'Windows'
        shell: powershell -NoProfile -ExecutionPolicy Bypass -Command ". '{0}'"
        run: "[IO.File]::AppendAllText($env:GITHUB_OUTPUT, \"version=$(rustc -V)`n\")"
      - id: xtask
        uses: actions/cache/restore@v5
        with:
          path: |
            ~/.cargo/registry/index
            ~/.cargo/registry/cache
            ~/.cargo/git/db
            target/xtask
          key: cargo-xtask/${{ runner.os }}/${{ runner.arch }}/${{ steps.rust.outputs.version || steps.rust-windows.outputs.version }}/${{ hashFiles('Cargo.lock') }}
      - name: Install xtask
        if: runner.os == 'Linux'
        run: cargo xtask --version
      - name: Install xtask
        if: runner.os == 'Windows'
        shell: powershell -NoProfile -ExecutionPolicy Bypass -Command ". '{0}'"
        run: cargo xtask --version
      - if: steps.xtask.outputs.cache-hit != 'true'
        uses: actions/cache/save@v5
        with:
          path: |
            ~/.cargo/registry/index
            ~/.cargo/registry/cache
            ~/.cargo/git/db
            target/xtask
          key: cargo-xtask/${{ runner.os }}/${{ runner.arch }}/${{ steps.rust.outputs.version || steps.rust-windows.outputs.version }}/${{ hashFiles('Cargo.lock') }}
      - name: Check that this workflow is up to date
        if: runner.os == 'Linux'
        run: cargo xtask ci github gates --check
      - name: Check that this workflow is up to date
        if: runner.os == 'Windows'
        shell: powershell -NoProfile -ExecutionPolicy Bypass -Command ". '{0}'"
        run: cargo xtask ci github gates --check
      - id: state
        if: runner.environment != 'self-hosted' && runner.os == 'Linux'
        run: cargo xtask ci state
      - id: state-windows
        if: runner.environment != 'self-hosted' && runner.os == 'Windows'
        shell: powershell -NoProfile -ExecutionPolicy Bypass -Command ". '{0}'"
        run: cargo xtask ci state
      - id: tools
        if: runner.environment != 'self-hosted'
        uses: actions/cache/restore@v5
        with:
          path: ${{ steps.state.outputs.tools || steps.state-windows.outputs.tools }}
          key: tools/gates.${{ matrix.cell }}.${{ matrix.os }}/${{ runner.arch }}/${{ steps.state.outputs.tools-key || steps.state-windows.outputs.tools-key }}
      - name: Run the gates
        id: gate
        if: runner.os == 'Linux'
        run: exec cargo xtask gate
      - name: Run the gates
        id: gate-windows
        if: runner.os == 'Windows'
        shell: powershell -NoProfile -ExecutionPolicy Bypass -Command ". '{0}'"
        run: cargo xtask gate
      - if: always() && runner.os == 'Linux'
        run: cargo xtask cleanup
      - if: always() && runner.os == 'Windows'
        shell: powershell -NoProfile -ExecutionPolicy Bypass -Command ". '{0}'"
        run: cargo xtask cleanup
      - name: Upload the artifacts
        if: always() && (steps.gate.outputs.artifacts || steps.gate-windows.outputs.artifacts)
        uses: actions/upload-artifact@v7
        with:
          name: gates-${{ matrix.cell }}-${{ matrix.os }}
          path: ${{ steps.gate.outputs.artifacts || steps.gate-windows.outputs.artifacts }}
          overwrite: true
          include-hidden-files: true
      - name: Upload the logs
        if: always() && (steps.gate.outputs.logs || steps.gate-windows.outputs.logs)
        uses: actions/upload-artifact@v7
        with:
          name: logs-gates-${{ matrix.cell }}-${{ matrix.os }}
          path: ${{ steps.gate.outputs.logs || steps.gate-windows.outputs.logs }}
          overwrite: true
          include-hidden-files: true
      - if: runner.environment != 'self-hosted' && steps.tools.outputs.cache-hit != 'true'
        uses: actions/cache/save@v5
        with:
          path: ${{ steps.state.outputs.tools || steps.state-windows.outputs.tools }}
          key: tools/gates.${{ matrix.cell }}.${{ matrix.os }}/${{ runner.arch }}/${{ steps.state.outputs.tools-key || steps.state-windows.outputs.tools-key }}
  passed:
    name: gates passed
    needs: [gates]
    if: always()
    runs-on: ubuntu-latest
    permissions: {}
    steps:
      - name: Fail unless gates has passed
        if: needs.gates.result != 'success'
        run: exit 1
