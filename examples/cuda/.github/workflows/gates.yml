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
  gates:
    name: gates (${{ matrix.cell }}, ${{ matrix.os }})
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: true
      matrix:
        include:
          - {cell: "12.4", os: linux, runner: "ubuntu-24.04"}
          - {cell: "12.4", os: windows, runner: "windows-2022"}
          - {cell: "13.0", os: linux, runner: "ubuntu-24.04"}
          - {cell: "13.0", os: windows, runner: "windows-2022"}
    timeout-minutes: 1830
    env:
      GATES_PARAM_TAG: ${{ inputs.tag }}
      GATES_PARAM_ARCHS: ${{ inputs.archs }}
      GATES_VAR_AWS_REGION: ${{ vars.AWS_REGION }}
      GATES_VAR_CACHE_BUCKET: ${{ vars.CACHE_BUCKET }}
      GATES_VAR_CACHE_ENDPOINT: ${{ vars.CACHE_ENDPOINT }}
      CELL: ${{ matrix.cell }}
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
          key: tools/gates.${{ matrix.cell }}.${{ matrix.os }}/${{ runner.arch }}/${{ steps.state.outputs.tools-key || steps.state-windows.outputs.tools-key }}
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
        run: xtask setup --install-only pre-commit build-deps build gpu-test pre-package package --cell "${CELL}"
      - if: runner.os == 'Windows'
        shell: powershell -NoProfile -ExecutionPolicy Bypass -Command ". '{0}'"
        run: xtask setup --install-only pre-commit build-deps build gpu-test pre-package package --cell "${env:CELL}"
      - name: Run the gates
        id: gate
        if: runner.os == 'Linux'
        run: exec xtask gate --cell "${CELL}"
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
        run: xtask gate --cell "${env:CELL}"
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
    runs-on: ubuntu-24.04
    permissions: {}
    steps:
      - name: Fail unless gates has passed
        if: needs.gates.result != 'success'
        run: exit 1
