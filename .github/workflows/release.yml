# Written by `xtask ci github` from .config/gates.toml.
name: release
"on":
  push:
    tags: ["v*"]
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
    timeout-minutes: 450
    env:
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
        run: cargo xtask ci github release --check
      - name: Check that this workflow is up to date
        if: runner.os == 'Windows'
        shell: powershell -NoProfile -ExecutionPolicy Bypass -Command ". '{0}'"
        run: cargo xtask ci github release --check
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
          key: tools/release.${{ matrix.cell }}.${{ matrix.os }}/${{ runner.arch }}/${{ steps.state.outputs.tools-key || steps.state-windows.outputs.tools-key }}
      - name: Run the gates
        id: gate
        if: runner.os == 'Linux'
        run: exec cargo xtask gate package wheel --send "${RUNNER_TEMP}/xtask-sent/000.${RUNNER_OS}.tar.zst"
      - name: Run the gates
        id: gate-windows
        if: runner.os == 'Windows'
        shell: powershell -NoProfile -ExecutionPolicy Bypass -Command ". '{0}'"
        run: cargo xtask gate package wheel --send "${env:RUNNER_TEMP}/xtask-sent/000.${env:RUNNER_OS}.tar.zst"
      - if: always() && runner.os == 'Linux'
        run: cargo xtask cleanup
      - if: always() && runner.os == 'Windows'
        shell: powershell -NoProfile -ExecutionPolicy Bypass -Command ". '{0}'"
        run: cargo xtask cleanup
      - name: Upload the artifacts
        if: always() && (steps.gate.outputs.artifacts || steps.gate-windows.outputs.artifacts)
        uses: actions/upload-artifact@v7
        with:
          name: release-${{ matrix.cell }}-${{ matrix.os }}
          path: ${{ steps.gate.outputs.artifacts || steps.gate-windows.outputs.artifacts }}
          overwrite: true
          include-hidden-files: true
      - name: Upload the logs
        if: always() && (steps.gate.outputs.logs || steps.gate-windows.outputs.logs)
        uses: actions/upload-artifact@v7
        with:
          name: logs-release-${{ matrix.cell }}-${{ matrix.os }}
          path: ${{ steps.gate.outputs.logs || steps.gate-windows.outputs.logs }}
          overwrite: true
          include-hidden-files: true
      - name: Hand over to later jobs
        uses: actions/upload-artifact@v7
        with:
          name: handover.release.${{ matrix.cell }}.${{ matrix.os }}
          path: ${{ runner.temp }}/xtask-sent
          overwrite: true
          if-no-files-found: error
          compression-level: 0
          retention-days: 7
      - if: runner.environment != 'self-hosted' && steps.tools.outputs.cache-hit != 'true'
        uses: actions/cache/save@v5
        with:
          path: ${{ steps.state.outputs.tools || steps.state-windows.outputs.tools }}
          key: tools/release.${{ matrix.cell }}.${{ matrix.os }}/${{ runner.arch }}/${{ steps.state.outputs.tools-key || steps.state-windows.outputs.tools-key }}
  once-6-publish:
    name: publish
    needs: [gates]
    runs-on: ubuntu-latest
    permissions:
      contents: write
    env:
      GATES_VAR_CARGO_TARGET_DIR: ${{ vars.CARGO_TARGET_DIR }}
      CTEST_NO_TESTS_ACTION: error
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - id: rust
        run: echo "version=$(rustc -V)" >> "$GITHUB_OUTPUT"
      - id: xtask
        uses: actions/cache/restore@v5
        with:
          path: |
            ~/.cargo/registry/index
            ~/.cargo/registry/cache
            ~/.cargo/git/db
            target/xtask
          key: cargo-xtask/${{ runner.os }}/${{ runner.arch }}/${{ steps.rust.outputs.version }}/${{ hashFiles('Cargo.lock') }}
      - name: Install xtask
        run: cargo xtask --version
      - if: steps.xtask.outputs.cache-hit != 'true'
        uses: actions/cache/save@v5
        with:
          path: |
            ~/.cargo/registry/index
            ~/.cargo/registry/cache
            ~/.cargo/git/db
            target/xtask
          key: cargo-xtask/${{ runner.os }}/${{ runner.arch }}/${{ steps.rust.outputs.version }}/${{ hashFiles('Cargo.lock') }}
      - name: Check that this workflow is up to date
        run: cargo xtask ci github release --check
      - uses: actions/download-artifact@v8
        with:
          pattern: handover.release.*
          merge-multiple: true
          path: ${{ runner.temp }}/xtask-received
      - name: Run the gates
        id: gate
        run: exec cargo xtask gate --only publish --receive "${RUNNER_TEMP}/xtask-received" --expect 2
        env:
          GH_TOKEN: ${{ secrets.GH_TOKEN || github.token }}
      - if: always()
        run: cargo xtask cleanup
        env:
          GH_TOKEN: ${{ secrets.GH_TOKEN || github.token }}
      - name: Upload the artifacts
        if: always() && steps.gate.outputs.artifacts
        uses: actions/upload-artifact@v7
        with:
          name: release-once-6-publish
          path: ${{ steps.gate.outputs.artifacts }}
          overwrite: true
          include-hidden-files: true
      - name: Upload the logs
        if: always() && steps.gate.outputs.logs
        uses: actions/upload-artifact@v7
        with:
          name: logs-release-once-6-publish
          path: ${{ steps.gate.outputs.logs }}
          overwrite: true
          include-hidden-files: true
  passed:
    name: release passed
    needs: [gates, once-6-publish]
    if: always()
    runs-on: ubuntu-latest
    permissions: {}
    steps:
      - name: Fail unless gates has passed
        if: needs.gates.result != 'success'
        run: exit 1
      - name: Fail unless once-6-publish has passed
        if: needs.once-6-publish.result != 'success'
        run: exit 1
