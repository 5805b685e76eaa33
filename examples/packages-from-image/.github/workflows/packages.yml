# Written by `xtask ci github` from .config/gates.toml.
# The runners need xtask on PATH, since `[ci] xtask` does not say where to get it.
name: packages
"on":
  push: null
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
          - {cell: "23.11-focal", os: linux, runner: ["self-hosted", "linux"]}
          - {cell: "23.11-jammy", os: linux, runner: ["self-hosted", "linux"]}
          - {cell: "24.05-focal", os: linux, runner: ["self-hosted", "linux"]}
          - {cell: "24.05-jammy", os: linux, runner: ["self-hosted", "linux"]}
          - {cell: "24.11-focal", os: linux, runner: ["self-hosted", "linux"]}
          - {cell: "24.11-jammy", os: linux, runner: ["self-hosted", "linux"]}
    permissions:
      contents: write
    env:
      CELL: ${{ matrix.cell }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: docker/setup-buildx-action@v4
      - name: Check that this workflow is up to date
        run: xtask ci github packages --check
      - name: Run the gates
        id: gate
        run: exec xtask gate --cell "${CELL}"
        env:
          GH_TOKEN: ${{ secrets.GH_TOKEN || github.token }}
      - if: always()
        run: xtask cleanup
        env:
          GH_TOKEN: ${{ secrets.GH_TOKEN || github.token }}
      - name: Upload the artifacts
        if: always() && steps.gate.outputs.artifacts
        uses: actions/upload-artifact@v7
        with:
          name: packages-${{ matrix.cell }}-${{ matrix.os }}
          path: ${{ steps.gate.outputs.artifacts }}
          overwrite: true
          include-hidden-files: true
      - name: Upload the logs
        if: always() && steps.gate.outputs.logs
        uses: actions/upload-artifact@v7
        with:
          name: logs-packages-${{ matrix.cell }}-${{ matrix.os }}
          path: ${{ steps.gate.outputs.logs }}
          overwrite: true
          include-hidden-files: true
  passed:
    name: packages passed
    needs: [gates]
    if: always()
    runs-on: ["self-hosted", "linux"]
    permissions: {}
    steps:
      - name: Fail unless gates has passed
        if: needs.gates.result != 'success'
        run: exit 1
