# Written by `xtask ci github` from .config/gates.toml.
# The runners need xtask on PATH, since `[ci] xtask` does not say where to get it.
name: wheels
"on":
  workflow_dispatch:
    inputs:
      tag:
        description: The version to release
        type: string
        required: true
      index_repo:
        description: The git repository that holds the index
        type: string
        required: true
      image:
        description: A real project names a manylinux image for each CUDA version
        type: string
        default: debian:12-slim
  workflow_call:
    inputs:
      tag:
        description: The version to release
        type: string
        required: true
      index_repo:
        description: The git repository that holds the index
        type: string
        required: true
      image:
        description: A real project names a manylinux image for each CUDA version
        type: string
        default: debian:12-slim
    secrets:
      GH_TOKEN:
        required: false
      INDEX_TOKEN:
        required: false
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
          - {cell: "3.8-11.8-2.4.1", os: linux, runner: ["self-hosted", "linux", "build"]}
          - {cell: "3.8-12.1-2.4.1", os: linux, runner: ["self-hosted", "linux", "build"]}
          - {cell: "3.8-12.4-2.4.1", os: linux, runner: ["self-hosted", "linux", "build"]}
          - {cell: "3.9-11.8-2.4.1", os: linux, runner: ["self-hosted", "linux", "build"]}
          - {cell: "3.9-11.8-2.5.1", os: linux, runner: ["self-hosted", "linux", "build"]}
          - {cell: "3.9-12.1-2.4.1", os: linux, runner: ["self-hosted", "linux", "build"]}
          - {cell: "3.9-12.1-2.5.1", os: linux, runner: ["self-hosted", "linux", "build"]}
          - {cell: "3.9-12.4-2.4.1", os: linux, runner: ["self-hosted", "linux", "build"]}
          - {cell: "3.9-12.4-2.5.1", os: linux, runner: ["self-hosted", "linux", "build"]}
          - {cell: "3.10-11.8-2.4.1", os: linux, runner: ["self-hosted", "linux", "build"]}
          - {cell: "3.10-11.8-2.5.1", os: linux, runner: ["self-hosted", "linux", "build"]}
          - {cell: "3.10-12.1-2.4.1", os: linux, runner: ["self-hosted", "linux", "build"]}
          - {cell: "3.10-12.1-2.5.1", os: linux, runner: ["self-hosted", "linux", "build"]}
          - {cell: "3.10-12.4-2.4.1", os: linux, runner: ["self-hosted", "linux", "build"]}
          - {cell: "3.10-12.4-2.5.1", os: linux, runner: ["self-hosted", "linux", "build"]}
          - {cell: "3.11-11.8-2.4.1", os: linux, runner: ["self-hosted", "linux", "build"]}
          - {cell: "3.11-11.8-2.5.1", os: linux, runner: ["self-hosted", "linux", "build"]}
          - {cell: "3.11-12.1-2.4.1", os: linux, runner: ["self-hosted", "linux", "build"]}
          - {cell: "3.11-12.1-2.5.1", os: linux, runner: ["self-hosted", "linux", "build"]}
          - {cell: "3.11-12.4-2.4.1", os: linux, runner: ["self-hosted", "linux", "build"]}
          - {cell: "3.11-12.4-2.5.1", os: linux, runner: ["self-hosted", "linux", "build"]}
          - {cell: "3.12-11.8-2.4.1", os: linux, runner: ["self-hosted", "linux", "build"]}
          - {cell: "3.12-11.8-2.5.1", os: linux, runner: ["self-hosted", "linux", "build"]}
          - {cell: "3.12-12.1-2.4.1", os: linux, runner: ["self-hosted", "linux", "build"]}
          - {cell: "3.12-12.1-2.5.1", os: linux, runner: ["self-hosted", "linux", "build"]}
          - {cell: "3.12-12.4-2.4.1", os: linux, runner: ["self-hosted", "linux", "build"]}
          - {cell: "3.12-12.4-2.5.1", os: linux, runner: ["self-hosted", "linux", "build"]}
    timeout-minutes: 450
    env:
      GATES_PARAM_TAG: ${{ inputs.tag }}
      GATES_PARAM_INDEX_REPO: ${{ inputs.index_repo }}
      GATES_PARAM_IMAGE: ${{ inputs.image }}
      CELL: ${{ matrix.cell }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
          ref: ${{ github.event_name == 'pull_request_target' && github.event.pull_request.head.sha || '' }}
      - name: Check that this workflow is up to date
        run: xtask ci github wheels --check-jobs fd6907ec86e23543
      - id: state
        if: runner.environment != 'self-hosted'
        run: xtask ci state
      - id: builds
        if: runner.environment != 'self-hosted'
        uses: actions/cache/restore@v5
        with:
          path: ${{ steps.state.outputs.builds }}
          key: builds/wheels.${{ matrix.cell }}.${{ matrix.os }}/${{ runner.arch }}/${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: builds/wheels.${{ matrix.cell }}.${{ matrix.os }}/${{ runner.arch }}/
      - name: Run the gates
        id: gate
        run: exec xtask gate --skip release --skip index --cell "${CELL}" --send "${RUNNER_TEMP}/xtask-sent/000.${CELL}.${RUNNER_OS}.tar.zst"
        env:
          GATES_CACHE_LIMIT: ${{ steps.builds.outcome == 'success' && '164M' || '' }}
      - if: always()
        run: xtask cleanup
      - name: Upload the artifacts
        if: always() && steps.gate.outputs.artifacts
        uses: actions/upload-artifact@v7
        with:
          name: wheels-${{ matrix.cell }}-${{ matrix.os }}
          path: ${{ steps.gate.outputs.artifacts }}
          overwrite: true
          include-hidden-files: true
      - name: Upload the logs
        if: always() && steps.gate.outputs.logs
        uses: actions/upload-artifact@v7
        with:
          name: logs-wheels-${{ matrix.cell }}-${{ matrix.os }}
          path: ${{ steps.gate.outputs.logs }}
          overwrite: true
          include-hidden-files: true
      - name: Hand over to later jobs
        uses: actions/upload-artifact@v7
        with:
          name: handover.wheels.${{ matrix.cell }}.${{ matrix.os }}
          path: ${{ runner.temp }}/xtask-sent
          overwrite: true
          if-no-files-found: error
          compression-level: 0
          retention-days: 7
      - if: "!cancelled() && steps.builds.outcome == 'success' && github.event_name != 'pull_request_target' && github.event_name != 'workflow_run' && github.event_name != 'issue_comment'"
        uses: actions/cache/save@v5
        with:
          path: ${{ steps.state.outputs.builds }}
          key: builds/wheels.${{ matrix.cell }}.${{ matrix.os }}/${{ runner.arch }}/${{ github.run_id }}-${{ github.run_attempt }}
  once-2-release:
    name: release
    needs: [gates]
    runs-on: ubuntu-latest
    permissions:
      contents: write
    env:
      GATES_PARAM_TAG: ${{ inputs.tag }}
      GATES_PARAM_INDEX_REPO: ${{ inputs.index_repo }}
      GATES_PARAM_IMAGE: ${{ inputs.image }}
      CTEST_NO_TESTS_ACTION: error
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
          ref: ${{ github.event_name == 'pull_request_target' && github.event.pull_request.head.sha || '' }}
      - name: Check that this workflow is up to date
        run: xtask ci github wheels --check-jobs fd6907ec86e23543
      - id: state
        if: runner.environment != 'self-hosted'
        run: xtask ci state
      - id: builds
        if: runner.environment != 'self-hosted'
        uses: actions/cache/restore@v5
        with:
          path: ${{ steps.state.outputs.builds }}
          key: builds/wheels-once-2-release.once/${{ runner.arch }}/${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: builds/wheels-once-2-release.once/${{ runner.arch }}/
      - uses: actions/download-artifact@v8
        with:
          pattern: handover.wheels.*
          merge-multiple: true
          path: ${{ runner.temp }}/xtask-received
      - name: Run the gates
        id: gate
        run: exec xtask gate --only release --receive "${RUNNER_TEMP}/xtask-received" --expect 27
        env:
          GH_TOKEN: ${{ secrets.GH_TOKEN || github.token }}
          GATES_CACHE_LIMIT: ${{ steps.builds.outcome == 'success' && '164M' || '' }}
      - if: always()
        run: xtask cleanup
        env:
          GH_TOKEN: ${{ secrets.GH_TOKEN || github.token }}
      - name: Upload the artifacts
        if: always() && steps.gate.outputs.artifacts
        uses: actions/upload-artifact@v7
        with:
          name: wheels-once-2-release
          path: ${{ steps.gate.outputs.artifacts }}
          overwrite: true
          include-hidden-files: true
      - name: Upload the logs
        if: always() && steps.gate.outputs.logs
        uses: actions/upload-artifact@v7
        with:
          name: logs-wheels-once-2-release
          path: ${{ steps.gate.outputs.logs }}
          overwrite: true
          include-hidden-files: true
      - if: "!cancelled() && steps.builds.outcome == 'success' && github.event_name != 'pull_request_target' && github.event_name != 'workflow_run' && github.event_name != 'issue_comment'"
        uses: actions/cache/save@v5
        with:
          path: ${{ steps.state.outputs.builds }}
          key: builds/wheels-once-2-release.once/${{ runner.arch }}/${{ github.run_id }}-${{ github.run_attempt }}
  once-3-index:
    name: index
    needs: [gates, once-2-release]
    runs-on: ubuntu-latest
    env:
      GATES_PARAM_TAG: ${{ inputs.tag }}
      GATES_PARAM_INDEX_REPO: ${{ inputs.index_repo }}
      GATES_PARAM_IMAGE: ${{ inputs.image }}
      CTEST_NO_TESTS_ACTION: error
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
          ref: ${{ github.event_name == 'pull_request_target' && github.event.pull_request.head.sha || '' }}
      - name: Check that this workflow is up to date
        run: xtask ci github wheels --check-jobs fd6907ec86e23543
      - id: state
        if: runner.environment != 'self-hosted'
        run: xtask ci state
      - id: builds
        if: runner.environment != 'self-hosted'
        uses: actions/cache/restore@v5
        with:
          path: ${{ steps.state.outputs.builds }}
          key: builds/wheels-once-3-index.once/${{ runner.arch }}/${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: builds/wheels-once-3-index.once/${{ runner.arch }}/
      - uses: actions/download-artifact@v8
        with:
          pattern: handover.wheels.*
          merge-multiple: true
          path: ${{ runner.temp }}/xtask-received
      - name: Run the gates
        id: gate
        run: exec xtask gate --only index --receive "${RUNNER_TEMP}/xtask-received" --expect 27
        env:
          INDEX_TOKEN: ${{ secrets.INDEX_TOKEN }}
          GATES_CACHE_LIMIT: ${{ steps.builds.outcome == 'success' && '164M' || '' }}
      - if: always()
        run: xtask cleanup
        env:
          INDEX_TOKEN: ${{ secrets.INDEX_TOKEN }}
      - name: Upload the artifacts
        if: always() && steps.gate.outputs.artifacts
        uses: actions/upload-artifact@v7
        with:
          name: wheels-once-3-index
          path: ${{ steps.gate.outputs.artifacts }}
          overwrite: true
          include-hidden-files: true
      - name: Upload the logs
        if: always() && steps.gate.outputs.logs
        uses: actions/upload-artifact@v7
        with:
          name: logs-wheels-once-3-index
          path: ${{ steps.gate.outputs.logs }}
          overwrite: true
          include-hidden-files: true
      - if: "!cancelled() && steps.builds.outcome == 'success' && github.event_name != 'pull_request_target' && github.event_name != 'workflow_run' && github.event_name != 'issue_comment'"
        uses: actions/cache/save@v5
        with:
          path: ${{ steps.state.outputs.builds }}
          key: builds/wheels-once-3-index.once/${{ runner.arch }}/${{ github.run_id }}-${{ github.run_attempt }}
  passed:
    name: wheels passed
    needs: [gates, once-2-release, once-3-index]
    if: always()
    runs-on: ["self-hosted", "linux", "build"]
    permissions: {}
    steps:
      - name: Fail unless gates has passed
        if: needs.gates.result != 'success'
        run: exit 1
      - name: Fail unless once-2-release has passed
        if: needs.once-2-release.result != 'success'
        run: exit 1
      - name: Fail unless once-3-index has passed
        if: needs.once-3-index.result != 'success'
        run: exit 1
