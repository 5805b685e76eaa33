# Written by `xtask ci github` from .config/gates.toml.
# The runners need xtask on PATH, since `[ci] xtask` does not say where to get it.
name: gates
"on":
  pull_request: null
  push:
    branches: ["main"]
  workflow_dispatch:
    inputs:
      tag:
        description: Version in the package name
        type: string
        default: dev
      archs:
        description: CUDA architectures
        type: string
        default: "[\"80-real\",\"86-real\",\"89-real\"]"
concurrency:
  group: ${{ github.workflow }}-${{ github.event.pull_request.number || github.run_id }}
  cancel-in-progress: ${{ startsWith(github.event_name, 'pull_request') }}
permissions:
  contents: read
jobs:
  once-0-pre-commit:
    name: pre-commit
    runs-on: ubuntu-24.04
    env:
      GATES_PARAM_TAG: ${{ inputs.tag }}
      GATES_PARAM_ARCHS: ${{ inputs.archs }}
      GATES_VAR_AWS_REGION: ${{ vars.AWS_REGION }}
      GATES_VAR_CACHE_BUCKET: ${{ vars.CACHE_BUCKET }}
      GATES_VAR_CACHE_ENDPOINT: ${{ vars.CACHE_ENDPOINT }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
          submodules: recursive
          lfs: true
      - name: Check that this workflow is up to date
        run: xtask ci github gates --check
      - id: state
        if: runner.environment != 'self-hosted'
        run: xtask ci state
      - id: tools
        if: runner.environment != 'self-hosted'
        uses: actions/cache/restore@v5
        with:
          path: ${{ steps.state.outputs.tools }}
          key: tools/gates-once-0-pre-commit.once/${{ runner.arch }}/${{ steps.state.outputs.tools-key }}
      - name: Run the gates
        id: gate
        run: exec xtask gate --only pre-commit
        env:
          GATES_SECRET_AWS_ACCESS_KEY_ID: ${{ github.event_name == 'pull_request' && secrets.AWS_ACCESS_KEY_ID_READ_ONLY || !(github.event_name == 'pull_request') && secrets.AWS_ACCESS_KEY_ID || '' }}
          GATES_SECRET_AWS_SECRET_ACCESS_KEY: ${{ github.event_name == 'pull_request' && secrets.AWS_SECRET_ACCESS_KEY_READ_ONLY || !(github.event_name == 'pull_request') && secrets.AWS_SECRET_ACCESS_KEY || '' }}
          GATES_SECRET_CACHE_BUCKET: ${{ secrets.CACHE_BUCKET }}
          GATES_SECRET_CACHE_ENDPOINT: ${{ secrets.CACHE_ENDPOINT }}
          GATES_REMOTE_READ_ONLY: ${{ github.event_name == 'pull_request' }}
      - if: always()
        run: xtask cleanup
        env:
          GATES_SECRET_AWS_ACCESS_KEY_ID: ${{ github.event_name == 'pull_request' && secrets.AWS_ACCESS_KEY_ID_READ_ONLY || !(github.event_name == 'pull_request') && secrets.AWS_ACCESS_KEY_ID || '' }}
          GATES_SECRET_AWS_SECRET_ACCESS_KEY: ${{ github.event_name == 'pull_request' && secrets.AWS_SECRET_ACCESS_KEY_READ_ONLY || !(github.event_name == 'pull_request') && secrets.AWS_SECRET_ACCESS_KEY || '' }}
          GATES_SECRET_CACHE_BUCKET: ${{ secrets.CACHE_BUCKET }}
          GATES_SECRET_CACHE_ENDPOINT: ${{ secrets.CACHE_ENDPOINT }}
          GATES_REMOTE_READ_ONLY: ${{ github.event_name == 'pull_request' }}
      - name: Upload the artifacts
        if: always() && steps.gate.outputs.artifacts
        uses: actions/upload-artifact@v7
        with:
          name: gates-once-0-pre-commit
          path: ${{ steps.gate.outputs.artifacts }}
          overwrite: true
          include-hidden-files: true
      - name: Upload the logs
        if: always() && steps.gate.outputs.logs
        uses: actions/upload-artifact@v7
        with:
          name: logs-gates-once-0-pre-commit
          path: ${{ steps.gate.outputs.logs }}
          overwrite: true
          include-hidden-files: true
      - if: runner.environment != 'self-hosted' && steps.tools.outputs.cache-hit != 'true'
        uses: actions/cache/save@v5
        with:
          path: ${{ steps.state.outputs.tools }}
          key: tools/gates-once-0-pre-commit.once/${{ runner.arch }}/${{ steps.state.outputs.tools-key }}
  once-1-build-deps:
    name: build-deps (${{ matrix.os }})
    needs: [once-0-pre-commit]
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: true
      matrix:
        include:
          - {cell: "all", os: linux, runner: "ubuntu-24.04"}
          - {cell: "all", os: windows, runner: "windows-2022"}
    env:
      GATES_PARAM_TAG: ${{ inputs.tag }}
      GATES_PARAM_ARCHS: ${{ inputs.archs }}
      GATES_VAR_AWS_REGION: ${{ vars.AWS_REGION }}
      GATES_VAR_CACHE_BUCKET: ${{ vars.CACHE_BUCKET }}
      GATES_VAR_CACHE_ENDPOINT: ${{ vars.CACHE_ENDPOINT }}
      CTEST_NO_TESTS_ACTION: error
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
          submodules: recursive
          lfs: true
      - name: Check that this workflow is up to date
        if: runner.os == 'Linux'
        run: xtask ci github gates --check
      - name: Check that this workflow is up to date
        if: runner.os == 'Windows'
        shell: powershell -NoProfile -ExecutionPolicy Bypass -Command ". '{0}'"
        run: xtask ci github gates --check
      - id: state
        if: runner.environment != 'self-hosted' && runner.os == 'Linux'
        run: xtask ci state
      - id: state-windows
        if: runner.environment != 'self-hosted' && runner.os == 'Windows'
        shell: powershell -NoProfile -ExecutionPolicy Bypass -Command ". '{0}'"
        run: xtask ci state
      - id: tools
        if: runner.environment != 'self-hosted'
        uses: actions/cache/restore@v5
        with:
          path: ${{ steps.state.outputs.tools || steps.state-windows.outputs.tools }}
          key: tools/gates-once-1-build-deps.once.${{ matrix.os }}/${{ runner.arch }}/${{ steps.state.outputs.tools-key || steps.state-windows.outputs.tools-key }}
      - if: runner.os == 'Linux'
        run: xtask setup --install-only build-deps
      - if: runner.os == 'Windows'
        shell: powershell -NoProfile -ExecutionPolicy Bypass -Command ". '{0}'"
        run: xtask setup --install-only build-deps
      - name: Run the gates
        id: gate
        if: runner.os == 'Linux'
        run: exec xtask gate --only build-deps --force --send "${RUNNER_TEMP}/xtask-sent/001.${RUNNER_OS}.tar.zst" --send-outputs
        env:
          GATES_SECRET_AWS_ACCESS_KEY_ID: ${{ github.event_name == 'pull_request' && secrets.AWS_ACCESS_KEY_ID_READ_ONLY || !(github.event_name == 'pull_request') && secrets.AWS_ACCESS_KEY_ID || '' }}
          GATES_SECRET_AWS_SECRET_ACCESS_KEY: ${{ github.event_name == 'pull_request' && secrets.AWS_SECRET_ACCESS_KEY_READ_ONLY || !(github.event_name == 'pull_request') && secrets.AWS_SECRET_ACCESS_KEY || '' }}
          GATES_SECRET_CACHE_BUCKET: ${{ secrets.CACHE_BUCKET }}
          GATES_SECRET_CACHE_ENDPOINT: ${{ secrets.CACHE_ENDPOINT }}
          GATES_REMOTE_READ_ONLY: ${{ github.event_name == 'pull_request' }}
      - name: Run the gates
        id: gate-windows
        if: runner.os == 'Windows'
        shell: powershell -NoProfile -ExecutionPolicy Bypass -Command ". '{0}'"
        run: xtask gate --only build-deps --force --send "${env:RUNNER_TEMP}/xtask-sent/001.${env:RUNNER_OS}.tar.zst" --send-outputs
        env:
          GATES_SECRET_AWS_ACCESS_KEY_ID: ${{ github.event_name == 'pull_request' && secrets.AWS_ACCESS_KEY_ID_READ_ONLY || !(github.event_name == 'pull_request') && secrets.AWS_ACCESS_KEY_ID || '' }}
          GATES_SECRET_AWS_SECRET_ACCESS_KEY: ${{ github.event_name == 'pull_request' && secrets.AWS_SECRET_ACCESS_KEY_READ_ONLY || !(github.event_name == 'pull_request') && secrets.AWS_SECRET_ACCESS_KEY || '' }}
          GATES_SECRET_CACHE_BUCKET: ${{ secrets.CACHE_BUCKET }}
          GATES_SECRET_CACHE_ENDPOINT: ${{ secrets.CACHE_ENDPOINT }}
          GATES_REMOTE_READ_ONLY: ${{ github.event_name == 'pull_request' }}
      - if: always() && runner.os == 'Linux'
        run: xtask cleanup
        env:
          GATES_SECRET_AWS_ACCESS_KEY_ID: ${{ github.event_name == 'pull_request' && secrets.AWS_ACCESS_KEY_ID_READ_ONLY || !(github.event_name == 'pull_request') && secrets.AWS_ACCESS_KEY_ID || '' }}
          GATES_SECRET_AWS_SECRET_ACCESS_KEY: ${{ github.event_name == 'pull_request' && secrets.AWS_SECRET_ACCESS_KEY_READ_ONLY || !(github.event_name == 'pull_request') && secrets.AWS_SECRET_ACCESS_KEY || '' }}
          GATES_SECRET_CACHE_BUCKET: ${{ secrets.CACHE_BUCKET }}
          GATES_SECRET_CACHE_ENDPOINT: ${{ secrets.CACHE_ENDPOINT }}
          GATES_REMOTE_READ_ONLY: ${{ github.event_name == 'pull_request' }}
      - if: always() && runner.os == 'Windows'
        shell: powershell -NoProfile -ExecutionPolicy Bypass -Command ". '{0}'"
        run: xtask cleanup
        env:
          GATES_SECRET_AWS_ACCESS_KEY_ID: ${{ github.event_name == 'pull_request' && secrets.AWS_ACCESS_KEY_ID_READ_ONLY || !(github.event_name == 'pull_request') && secrets.AWS_ACCESS_KEY_ID || '' }}
          GATES_SECRET_AWS_SECRET_ACCESS_KEY: ${{ github.event_name == 'pull_request' && secrets.AWS_SECRET_ACCESS_KEY_READ_ONLY || !(github.event_name == 'pull_request') && secrets.AWS_SECRET_ACCESS_KEY || '' }}
          GATES_SECRET_CACHE_BUCKET: ${{ secrets.CACHE_BUCKET }}
          GATES_SECRET_CACHE_ENDPOINT: ${{ secrets.CACHE_ENDPOINT }}
          GATES_REMOTE_READ_ONLY: ${{ github.event_name == 'pull_request' }}
      - name: Upload the artifacts
        if: always() && (steps.gate.outputs.artifacts || steps.gate-windows.outputs.artifacts)
        uses: actions/upload-artifact@v7
        with:
          name: gates-once-1-build-deps-${{ matrix.os }}
          path: ${{ steps.gate.outputs.artifacts || steps.gate-windows.outputs.artifacts }}
          overwrite: true
          include-hidden-files: true
      - name: Upload the logs
        if: always() && (steps.gate.outputs.logs || steps.gate-windows.outputs.logs)
        uses: actions/upload-artifact@v7
        with:
          name: logs-gates-once-1-build-deps-${{ matrix.os }}
          path: ${{ steps.gate.outputs.logs || steps.gate-windows.outputs.logs }}
          overwrite: true
          include-hidden-files: true
      - name: Hand over to later jobs
        uses: actions/upload-artifact@v7
        with:
          name: handover.gates-once-1-build-deps.once.${{ matrix.os }}
          path: ${{ runner.temp }}/xtask-sent
          overwrite: true
          if-no-files-found: error
          compression-level: 0
          retention-days: 7
      - if: runner.environment != 'self-hosted' && steps.tools.outputs.cache-hit != 'true'
        uses: actions/cache/save@v5
        with:
          path: ${{ steps.state.outputs.tools || steps.state-windows.outputs.tools }}
          key: tools/gates-once-1-build-deps.once.${{ matrix.os }}/${{ runner.arch }}/${{ steps.state.outputs.tools-key || steps.state-windows.outputs.tools-key }}
  gates-cuda:
    name: build (${{ matrix.cell }}, ${{ matrix.os }})
    needs: [once-0-pre-commit, once-1-build-deps]
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: true
      matrix:
        include:
          - {cell: "12.4", os: linux, runner: "ubuntu-24.04"}
          - {cell: "12.4", os: windows, runner: "windows-2022"}
          - {cell: "13.0", os: linux, runner: "ubuntu-24.04"}
          - {cell: "13.0", os: windows, runner: "windows-2022"}
    timeout-minutes: 1470
    env:
      GATES_PARAM_TAG: ${{ inputs.tag }}
      GATES_PARAM_ARCHS: ${{ inputs.archs }}
      GATES_VAR_AWS_REGION: ${{ vars.AWS_REGION }}
      GATES_VAR_CACHE_BUCKET: ${{ vars.CACHE_BUCKET }}
      GATES_VAR_CACHE_ENDPOINT: ${{ vars.CACHE_ENDPOINT }}
      CELL: ${{ matrix.cell }}
      CTEST_NO_TESTS_ACTION: error
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
          submodules: recursive
          lfs: true
      - name: Check that this workflow is up to date
        if: runner.os == 'Linux'
        run: xtask ci github gates --check
      - name: Check that this workflow is up to date
        if: runner.os == 'Windows'
        shell: powershell -NoProfile -ExecutionPolicy Bypass -Command ". '{0}'"
        run: xtask ci github gates --check
      - id: state
        if: runner.environment != 'self-hosted' && runner.os == 'Linux'
        run: xtask ci state
      - id: state-windows
        if: runner.environment != 'self-hosted' && runner.os == 'Windows'
        shell: powershell -NoProfile -ExecutionPolicy Bypass -Command ". '{0}'"
        run: xtask ci state
      - id: tools
        if: runner.environment != 'self-hosted'
        uses: actions/cache/restore@v5
        with:
          path: ${{ steps.state.outputs.tools || steps.state-windows.outputs.tools }}
          key: tools/gates-gates-cuda.${{ matrix.cell }}.${{ matrix.os }}/${{ runner.arch }}/${{ steps.state.outputs.tools-key || steps.state-windows.outputs.tools-key }}
      - name: Install micromamba if there is no conda
        if: runner.environment == 'github-hosted' && runner.os == 'Linux' && runner.arch == 'X64'
        run: |
          if [ -d "${CONDA:-}" ] || command -v micromamba || command -v mamba || command -v conda; then exit 0; fi
          mkdir -p "$RUNNER_TEMP/micromamba"
          cd "$RUNNER_TEMP/micromamba"
          curl --fail --silent --show-error --location --retry 5 --output download "$URL"
          echo "$SHA256  download" | sha256sum -c -
          tar -xf download bin/micromamba
          echo "MAMBA_EXE=$PWD/bin/micromamba" >> "$GITHUB_ENV"
        env:
          URL: https://conda.anaconda.org/conda-forge/linux-64/micromamba-2.3.2-0.tar.bz2
          SHA256: 5512233cdd8564a671626081026dc861537a963baa06706baab08fac6f3bb9d2
      - if: runner.os == 'Linux'
        run: xtask setup --install-only build --cell "${CELL}"
      - if: runner.os == 'Windows'
        shell: powershell -NoProfile -ExecutionPolicy Bypass -Command ". '{0}'"
        run: xtask setup --install-only build --cell "${env:CELL}"
      - uses: actions/download-artifact@v8
        with:
          pattern: handover.gates-once-1-build-deps.once.${{ matrix.os }}
          merge-multiple: true
          path: ${{ runner.temp }}/xtask-received
      - name: Run the gates
        id: gate
        if: runner.os == 'Linux'
        run: exec xtask gate --only build --cell "${CELL}" --receive "${RUNNER_TEMP}/xtask-received" --expect 1 --send "${RUNNER_TEMP}/xtask-sent/002.${CELL}.${RUNNER_OS}.tar.zst" --send-outputs
        env:
          GATES_SECRET_AWS_ACCESS_KEY_ID: ${{ github.event_name == 'pull_request' && secrets.AWS_ACCESS_KEY_ID_READ_ONLY || !(github.event_name == 'pull_request') && secrets.AWS_ACCESS_KEY_ID || '' }}
          GATES_SECRET_AWS_SECRET_ACCESS_KEY: ${{ github.event_name == 'pull_request' && secrets.AWS_SECRET_ACCESS_KEY_READ_ONLY || !(github.event_name == 'pull_request') && secrets.AWS_SECRET_ACCESS_KEY || '' }}
          GATES_SECRET_CACHE_BUCKET: ${{ secrets.CACHE_BUCKET }}
          GATES_SECRET_CACHE_ENDPOINT: ${{ secrets.CACHE_ENDPOINT }}
          GATES_REMOTE_READ_ONLY: ${{ github.event_name == 'pull_request' }}
      - name: Run the gates
        id: gate-windows
        if: runner.os == 'Windows'
        shell: powershell -NoProfile -ExecutionPolicy Bypass -Command ". '{0}'"
        run: xtask gate --only build --cell "${env:CELL}" --receive "${env:RUNNER_TEMP}/xtask-received" --expect 1 --send "${env:RUNNER_TEMP}/xtask-sent/002.${env:CELL}.${env:RUNNER_OS}.tar.zst" --send-outputs
        env:
          GATES_SECRET_AWS_ACCESS_KEY_ID: ${{ github.event_name == 'pull_request' && secrets.AWS_ACCESS_KEY_ID_READ_ONLY || !(github.event_name == 'pull_request') && secrets.AWS_ACCESS_KEY_ID || '' }}
          GATES_SECRET_AWS_SECRET_ACCESS_KEY: ${{ github.event_name == 'pull_request' && secrets.AWS_SECRET_ACCESS_KEY_READ_ONLY || !(github.event_name == 'pull_request') && secrets.AWS_SECRET_ACCESS_KEY || '' }}
          GATES_SECRET_CACHE_BUCKET: ${{ secrets.CACHE_BUCKET }}
          GATES_SECRET_CACHE_ENDPOINT: ${{ secrets.CACHE_ENDPOINT }}
          GATES_REMOTE_READ_ONLY: ${{ github.event_name == 'pull_request' }}
      - if: always() && runner.os == 'Linux'
        run: xtask cleanup
        env:
          GATES_SECRET_AWS_ACCESS_KEY_ID: ${{ github.event_name == 'pull_request' && secrets.AWS_ACCESS_KEY_ID_READ_ONLY || !(github.event_name == 'pull_request') && secrets.AWS_ACCESS_KEY_ID || '' }}
          GATES_SECRET_AWS_SECRET_ACCESS_KEY: ${{ github.event_name == 'pull_request' && secrets.AWS_SECRET_ACCESS_KEY_READ_ONLY || !(github.event_name == 'pull_request') && secrets.AWS_SECRET_ACCESS_KEY || '' }}
          GATES_SECRET_CACHE_BUCKET: ${{ secrets.CACHE_BUCKET }}
          GATES_SECRET_CACHE_ENDPOINT: ${{ secrets.CACHE_ENDPOINT }}
          GATES_REMOTE_READ_ONLY: ${{ github.event_name == 'pull_request' }}
      - if: always() && runner.os == 'Windows'
        shell: powershell -NoProfile -ExecutionPolicy Bypass -Command ". '{0}'"
        run: xtask cleanup
        env:
          GATES_SECRET_AWS_ACCESS_KEY_ID: ${{ github.event_name == 'pull_request' && secrets.AWS_ACCESS_KEY_ID_READ_ONLY || !(github.event_name == 'pull_request') && secrets.AWS_ACCESS_KEY_ID || '' }}
          GATES_SECRET_AWS_SECRET_ACCESS_KEY: ${{ github.event_name == 'pull_request' && secrets.AWS_SECRET_ACCESS_KEY_READ_ONLY || !(github.event_name == 'pull_request') && secrets.AWS_SECRET_ACCESS_KEY || '' }}
          GATES_SECRET_CACHE_BUCKET: ${{ secrets.CACHE_BUCKET }}
          GATES_SECRET_CACHE_ENDPOINT: ${{ secrets.CACHE_ENDPOINT }}
          GATES_REMOTE_READ_ONLY: ${{ github.event_name == 'pull_request' }}
      - name: Upload the artifacts
        if: always() && (steps.gate.outputs.artifacts || steps.gate-windows.outputs.artifacts)
        uses: actions/upload-artifact@v7
        with:
          name: gates-gates-cuda-${{ matrix.cell }}-${{ matrix.os }}
          path: ${{ steps.gate.outputs.artifacts || steps.gate-windows.outputs.artifacts }}
          overwrite: true
          include-hidden-files: true
      - name: Upload the logs
        if: always() && (steps.gate.outputs.logs || steps.gate-windows.outputs.logs)
        uses: actions/upload-artifact@v7
        with:
          name: logs-gates-gates-cuda-${{ matrix.cell }}-${{ matrix.os }}
          path: ${{ steps.gate.outputs.logs || steps.gate-windows.outputs.logs }}
          overwrite: true
          include-hidden-files: true
      - name: Hand over to later jobs
        uses: actions/upload-artifact@v7
        with:
          name: handover.gates-gates-cuda.${{ matrix.cell }}.${{ matrix.os }}
          path: ${{ runner.temp }}/xtask-sent
          overwrite: true
          if-no-files-found: error
          compression-level: 0
          retention-days: 7
      - if: runner.environment != 'self-hosted' && steps.tools.outputs.cache-hit != 'true'
        uses: actions/cache/save@v5
        with:
          path: ${{ steps.state.outputs.tools || steps.state-windows.outputs.tools }}
          key: tools/gates-gates-cuda.${{ matrix.cell }}.${{ matrix.os }}/${{ runner.arch }}/${{ steps.state.outputs.tools-key || steps.state-windows.outputs.tools-key }}
  gates-2:
    name: test (${{ matrix.cell }}, ${{ matrix.os }})
    needs: [once-0-pre-commit, once-1-build-deps, gates-cuda]
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: true
      matrix:
        include:
          - {cell: "12.4-1", os: linux, runner: "ubuntu-24.04", from-gates-cuda: "12.4"}
          - {cell: "12.4-1", os: windows, runner: "windows-2022", from-gates-cuda: "12.4"}
          - {cell: "12.4-2", os: linux, runner: "ubuntu-24.04", from-gates-cuda: "12.4"}
          - {cell: "12.4-2", os: windows, runner: "windows-2022", from-gates-cuda: "12.4"}
          - {cell: "13.0-1", os: linux, runner: "ubuntu-24.04", from-gates-cuda: "13.0"}
          - {cell: "13.0-1", os: windows, runner: "windows-2022", from-gates-cuda: "13.0"}
          - {cell: "13.0-2", os: linux, runner: "ubuntu-24.04", from-gates-cuda: "13.0"}
          - {cell: "13.0-2", os: windows, runner: "windows-2022", from-gates-cuda: "13.0"}
    env:
      GATES_PARAM_TAG: ${{ inputs.tag }}
      GATES_PARAM_ARCHS: ${{ inputs.archs }}
      GATES_VAR_AWS_REGION: ${{ vars.AWS_REGION }}
      GATES_VAR_CACHE_BUCKET: ${{ vars.CACHE_BUCKET }}
      GATES_VAR_CACHE_ENDPOINT: ${{ vars.CACHE_ENDPOINT }}
      CELL: ${{ matrix.cell }}
      CTEST_NO_TESTS_ACTION: error
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
          submodules: recursive
          lfs: true
      - name: Check that this workflow is up to date
        if: runner.os == 'Linux'
        run: xtask ci github gates --check
      - name: Check that this workflow is up to date
        if: runner.os == 'Windows'
        shell: powershell -NoProfile -ExecutionPolicy Bypass -Command ". '{0}'"
        run: xtask ci github gates --check
      - uses: actions/download-artifact@v8
        with:
          pattern: handover.gates-once-1-build-deps.once.${{ matrix.os }}
          merge-multiple: true
          path: ${{ runner.temp }}/xtask-received
      - uses: actions/download-artifact@v8
        with:
          pattern: handover.gates-gates-cuda.${{ matrix.from-gates-cuda }}.${{ matrix.os }}
          merge-multiple: true
          path: ${{ runner.temp }}/xtask-received
      - name: Run the gates
        id: gate
        if: runner.os == 'Linux'
        run: exec xtask gate --only test --cell "${CELL}" --receive "${RUNNER_TEMP}/xtask-received" --expect 2
        env:
          GATES_SECRET_AWS_ACCESS_KEY_ID: ${{ github.event_name == 'pull_request' && secrets.AWS_ACCESS_KEY_ID_READ_ONLY || !(github.event_name == 'pull_request') && secrets.AWS_ACCESS_KEY_ID || '' }}
          GATES_SECRET_AWS_SECRET_ACCESS_KEY: ${{ github.event_name == 'pull_request' && secrets.AWS_SECRET_ACCESS_KEY_READ_ONLY || !(github.event_name == 'pull_request') && secrets.AWS_SECRET_ACCESS_KEY || '' }}
          GATES_SECRET_CACHE_BUCKET: ${{ secrets.CACHE_BUCKET }}
          GATES_SECRET_CACHE_ENDPOINT: ${{ secrets.CACHE_ENDPOINT }}
          GATES_REMOTE_READ_ONLY: ${{ github.event_name == 'pull_request' }}
      - name: Run the gates
        id: gate-windows
        if: runner.os == 'Windows'
        shell: powershell -NoProfile -ExecutionPolicy Bypass -Command ". '{0}'"
        run: xtask gate --only test --cell "${env:CELL}" --receive "${env:RUNNER_TEMP}/xtask-received" --expect 2
        env:
          GATES_SECRET_AWS_ACCESS_KEY_ID: ${{ github.event_name == 'pull_request' && secrets.AWS_ACCESS_KEY_ID_READ_ONLY || !(github.event_name == 'pull_request') && secrets.AWS_ACCESS_KEY_ID || '' }}
          GATES_SECRET_AWS_SECRET_ACCESS_KEY: ${{ github.event_name == 'pull_request' && secrets.AWS_SECRET_ACCESS_KEY_READ_ONLY || !(github.event_name == 'pull_request') && secrets.AWS_SECRET_ACCESS_KEY || '' }}
          GATES_SECRET_CACHE_BUCKET: ${{ secrets.CACHE_BUCKET }}
          GATES_SECRET_CACHE_ENDPOINT: ${{ secrets.CACHE_ENDPOINT }}
          GATES_REMOTE_READ_ONLY: ${{ github.event_name == 'pull_request' }}
      - if: always() && runner.os == 'Linux'
        run: xtask cleanup
        env:
          GATES_SECRET_AWS_ACCESS_KEY_ID: ${{ github.event_name == 'pull_request' && secrets.AWS_ACCESS_KEY_ID_READ_ONLY || !(github.event_name == 'pull_request') && secrets.AWS_ACCESS_KEY_ID || '' }}
          GATES_SECRET_AWS_SECRET_ACCESS_KEY: ${{ github.event_name == 'pull_request' && secrets.AWS_SECRET_ACCESS_KEY_READ_ONLY || !(github.event_name == 'pull_request') && secrets.AWS_SECRET_ACCESS_KEY || '' }}
          GATES_SECRET_CACHE_BUCKET: ${{ secrets.CACHE_BUCKET }}
          GATES_SECRET_CACHE_ENDPOINT: ${{ secrets.CACHE_ENDPOINT }}
          GATES_REMOTE_READ_ONLY: ${{ github.event_name == 'pull_request' }}
      - if: always() && runner.os == 'Windows'
        shell: powershell -NoProfile -ExecutionPolicy Bypass -Command ". '{0}'"
        run: xtask cleanup
        env:
          GATES_SECRET_AWS_ACCESS_KEY_ID: ${{ github.event_name == 'pull_request' && secrets.AWS_ACCESS_KEY_ID_READ_ONLY || !(github.event_name == 'pull_request') && secrets.AWS_ACCESS_KEY_ID || '' }}
          GATES_SECRET_AWS_SECRET_ACCESS_KEY: ${{ github.event_name == 'pull_request' && secrets.AWS_SECRET_ACCESS_KEY_READ_ONLY || !(github.event_name == 'pull_request') && secrets.AWS_SECRET_ACCESS_KEY || '' }}
          GATES_SECRET_CACHE_BUCKET: ${{ secrets.CACHE_BUCKET }}
          GATES_SECRET_CACHE_ENDPOINT: ${{ secrets.CACHE_ENDPOINT }}
          GATES_REMOTE_READ_ONLY: ${{ github.event_name == 'pull_request' }}
      - name: Upload the artifacts
        if: always() && (steps.gate.outputs.artifacts || steps.gate-windows.outputs.artifacts)
        uses: actions/upload-artifact@v7
        with:
          name: gates-gates-2-${{ matrix.cell }}-${{ matrix.os }}
          path: ${{ steps.gate.outputs.artifacts || steps.gate-windows.outputs.artifacts }}
          overwrite: true
          include-hidden-files: true
      - name: Upload the logs
        if: always() && (steps.gate.outputs.logs || steps.gate-windows.outputs.logs)
        uses: actions/upload-artifact@v7
        with:
          name: logs-gates-gates-2-${{ matrix.cell }}-${{ matrix.os }}
          path: ${{ steps.gate.outputs.logs || steps.gate-windows.outputs.logs }}
          overwrite: true
          include-hidden-files: true
  gates-cuda-3:
    name: gpu-test, pre-package, package (${{ matrix.cell }}, ${{ matrix.os }})
    needs: [once-0-pre-commit, once-1-build-deps, gates-cuda, gates-2]
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: true
      matrix:
        include:
          - {cell: "12.4", os: linux, runner: "ubuntu-24.04"}
          - {cell: "12.4", os: windows, runner: "windows-2022"}
          - {cell: "13.0", os: linux, runner: "ubuntu-24.04"}
          - {cell: "13.0", os: windows, runner: "windows-2022"}
    env:
      GATES_PARAM_TAG: ${{ inputs.tag }}
      GATES_PARAM_ARCHS: ${{ inputs.archs }}
      GATES_VAR_AWS_REGION: ${{ vars.AWS_REGION }}
      GATES_VAR_CACHE_BUCKET: ${{ vars.CACHE_BUCKET }}
      GATES_VAR_CACHE_ENDPOINT: ${{ vars.CACHE_ENDPOINT }}
      CELL: ${{ matrix.cell }}
      CTEST_NO_TESTS_ACTION: error
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
          submodules: recursive
          lfs: true
      - name: Check that this workflow is up to date
        if: runner.os == 'Linux'
        run: xtask ci github gates --check
      - name: Check that this workflow is up to date
        if: runner.os == 'Windows'
        shell: powershell -NoProfile -ExecutionPolicy Bypass -Command ". '{0}'"
        run: xtask ci github gates --check
      - id: state
        if: runner.environment != 'self-hosted' && runner.os == 'Linux'
        run: xtask ci state
      - id: state-windows
        if: runner.environment != 'self-hosted' && runner.os == 'Windows'
        shell: powershell -NoProfile -ExecutionPolicy Bypass -Command ". '{0}'"
        run: xtask ci state
      - id: tools
        if: runner.environment != 'self-hosted'
        uses: actions/cache/restore@v5
        with:
          path: ${{ steps.state.outputs.tools || steps.state-windows.outputs.tools }}
          key: tools/gates-gates-cuda-3.${{ matrix.cell }}.${{ matrix.os }}/${{ runner.arch }}/${{ steps.state.outputs.tools-key || steps.state-windows.outputs.tools-key }}
      - name: Install micromamba if there is no conda
        if: runner.environment == 'github-hosted' && runner.os == 'Linux' && runner.arch == 'X64'
        run: |
          if [ -d "${CONDA:-}" ] || command -v micromamba || command -v mamba || command -v conda; then exit 0; fi
          mkdir -p "$RUNNER_TEMP/micromamba"
          cd "$RUNNER_TEMP/micromamba"
          curl --fail --silent --show-error --location --retry 5 --output download "$URL"
          echo "$SHA256  download" | sha256sum -c -
          tar -xf download bin/micromamba
          echo "MAMBA_EXE=$PWD/bin/micromamba" >> "$GITHUB_ENV"
        env:
          URL: https://conda.anaconda.org/conda-forge/linux-64/micromamba-2.3.2-0.tar.bz2
          SHA256: 5512233cdd8564a671626081026dc861537a963baa06706baab08fac6f3bb9d2
      - uses: actions/download-artifact@v8
        with:
          pattern: handover.gates-once-1-build-deps.once.${{ matrix.os }}
          merge-multiple: true
          path: ${{ runner.temp }}/xtask-received
      - uses: actions/download-artifact@v8
        with:
          pattern: handover.gates-gates-cuda.${{ matrix.cell }}.${{ matrix.os }}
          merge-multiple: true
          path: ${{ runner.temp }}/xtask-received
      - name: Run the gates
        id: gate
        if: runner.os == 'Linux'
        run: exec xtask gate --only gpu-test pre-package package --cell "${CELL}" --receive "${RUNNER_TEMP}/xtask-received" --expect 2
        env:
          GATES_SECRET_AWS_ACCESS_KEY_ID: ${{ github.event_name == 'pull_request' && secrets.AWS_ACCESS_KEY_ID_READ_ONLY || !(github.event_name == 'pull_request') && secrets.AWS_ACCESS_KEY_ID || '' }}
          GATES_SECRET_AWS_SECRET_ACCESS_KEY: ${{ github.event_name == 'pull_request' && secrets.AWS_SECRET_ACCESS_KEY_READ_ONLY || !(github.event_name == 'pull_request') && secrets.AWS_SECRET_ACCESS_KEY || '' }}
          GATES_SECRET_CACHE_BUCKET: ${{ secrets.CACHE_BUCKET }}
          GATES_SECRET_CACHE_ENDPOINT: ${{ secrets.CACHE_ENDPOINT }}
          GATES_REMOTE_READ_ONLY: ${{ github.event_name == 'pull_request' }}
      - name: Run the gates
        id: gate-windows
        if: runner.os == 'Windows'
        shell: powershell -NoProfile -ExecutionPolicy Bypass -Command ". '{0}'"
        run: xtask gate --only gpu-test pre-package package --cell "${env:CELL}" --receive "${env:RUNNER_TEMP}/xtask-received" --expect 2
        env:
          GATES_SECRET_AWS_ACCESS_KEY_ID: ${{ github.event_name == 'pull_request' && secrets.AWS_ACCESS_KEY_ID_READ_ONLY || !(github.event_name == 'pull_request') && secrets.AWS_ACCESS_KEY_ID || '' }}
          GATES_SECRET_AWS_SECRET_ACCESS_KEY: ${{ github.event_name == 'pull_request' && secrets.AWS_SECRET_ACCESS_KEY_READ_ONLY || !(github.event_name == 'pull_request') && secrets.AWS_SECRET_ACCESS_KEY || '' }}
          GATES_SECRET_CACHE_BUCKET: ${{ secrets.CACHE_BUCKET }}
          GATES_SECRET_CACHE_ENDPOINT: ${{ secrets.CACHE_ENDPOINT }}
          GATES_REMOTE_READ_ONLY: ${{ github.event_name == 'pull_request' }}
      - if: always() && runner.os == 'Linux'
        run: xtask cleanup
        env:
          GATES_SECRET_AWS_ACCESS_KEY_ID: ${{ github.event_name == 'pull_request' && secrets.AWS_ACCESS_KEY_ID_READ_ONLY || !(github.event_name == 'pull_request') && secrets.AWS_ACCESS_KEY_ID || '' }}
          GATES_SECRET_AWS_SECRET_ACCESS_KEY: ${{ github.event_name == 'pull_request' && secrets.AWS_SECRET_ACCESS_KEY_READ_ONLY || !(github.event_name == 'pull_request') && secrets.AWS_SECRET_ACCESS_KEY || '' }}
          GATES_SECRET_CACHE_BUCKET: ${{ secrets.CACHE_BUCKET }}
          GATES_SECRET_CACHE_ENDPOINT: ${{ secrets.CACHE_ENDPOINT }}
          GATES_REMOTE_READ_ONLY: ${{ github.event_name == 'pull_request' }}
      - if: always() && runner.os == 'Windows'
        shell: powershell -NoProfile -ExecutionPolicy Bypass -Command ". '{0}'"
        run: xtask cleanup
        env:
          GATES_SECRET_AWS_ACCESS_KEY_ID: ${{ github.event_name == 'pull_request' && secrets.AWS_ACCESS_KEY_ID_READ_ONLY || !(github.event_name == 'pull_request') && secrets.AWS_ACCESS_KEY_ID || '' }}
          GATES_SECRET_AWS_SECRET_ACCESS_KEY: ${{ github.event_name == 'pull_request' && secrets.AWS_SECRET_ACCESS_KEY_READ_ONLY || !(github.event_name == 'pull_request') && secrets.AWS_SECRET_ACCESS_KEY || '' }}
          GATES_SECRET_CACHE_BUCKET: ${{ secrets.CACHE_BUCKET }}
          GATES_SECRET_CACHE_ENDPOINT: ${{ secrets.CACHE_ENDPOINT }}
          GATES_REMOTE_READ_ONLY: ${{ github.event_name == 'pull_request' }}
      - name: Upload the artifacts
        if: always() && (steps.gate.outputs.artifacts || steps.gate-windows.outputs.artifacts)
        uses: actions/upload-artifact@v7
        with:
          name: gates-gates-cuda-3-${{ matrix.cell }}-${{ matrix.os }}
          path: ${{ steps.gate.outputs.artifacts || steps.gate-windows.outputs.artifacts }}
          overwrite: true
          include-hidden-files: true
      - name: Upload the logs
        if: always() && (steps.gate.outputs.logs || steps.gate-windows.outputs.logs)
        uses: actions/upload-artifact@v7
        with:
          name: logs-gates-gates-cuda-3-${{ matrix.cell }}-${{ matrix.os }}
          path: ${{ steps.gate.outputs.logs || steps.gate-windows.outputs.logs }}
          overwrite: true
          include-hidden-files: true
      - if: runner.environment != 'self-hosted' && steps.tools.outputs.cache-hit != 'true'
        uses: actions/cache/save@v5
        with:
          path: ${{ steps.state.outputs.tools || steps.state-windows.outputs.tools }}
          key: tools/gates-gates-cuda-3.${{ matrix.cell }}.${{ matrix.os }}/${{ runner.arch }}/${{ steps.state.outputs.tools-key || steps.state-windows.outputs.tools-key }}
  passed:
    name: gates passed
    needs: [once-0-pre-commit, once-1-build-deps, gates-cuda, gates-2, gates-cuda-3]
    if: always()
    runs-on: ubuntu-24.04
    permissions: {}
    steps:
      - name: Fail unless once-0-pre-commit has passed
        if: needs.once-0-pre-commit.result != 'success'
        run: exit 1
      - name: Fail unless once-1-build-deps has passed
        if: needs.once-1-build-deps.result != 'success'
        run: exit 1
      - name: Fail unless gates-cuda has passed
        if: needs.gates-cuda.result != 'success'
        run: exit 1
      - name: Fail unless gates-2 has passed
        if: needs.gates-2.result != 'success'
        run: exit 1
      - name: Fail unless gates-cuda-3 has passed
        if: needs.gates-cuda-3.result != 'success'
        run: exit 1
