# Written by `xtask ci github` from .config/gates.toml.
name: gates
on:
  pull_request:
  workflow_dispatch:
    inputs:
      tag:
        description: "Version in the package name"
        type: string
        default: "dev"
concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}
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
          - {"cell":"all","os":"linux","runner":"ubuntu-latest"}
          - {"cell":"all","os":"windows","runner":"windows-latest"}
    defaults:
      run:
        shell: bash
        working-directory: "."
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          submodules: false
          lfs: false
      # With exec, a cancel reaches xtask and not only its shell.
      - id: gate
        run: "exec cargo xtask gate"
        env:
          GATES_PARAM_TAG: ${{ inputs.tag }}
      - if: always()
        run: cargo xtask cleanup
        env:
          GATES_PARAM_TAG: ${{ inputs.tag }}
      - if: steps.gate.outputs.artifacts
        uses: actions/upload-artifact@v4
        with:
          name: gates-${{ matrix.cell }}-${{ matrix.os }}
          path: ${{ steps.gate.outputs.artifacts }}
          include-hidden-files: true
