# Written by `xtask ci github` from .config/gates.toml.
# The runners need xtask on PATH, since `[ci] xtask` does not say where to get it.
name: build
"on":
  workflow_call:
    inputs:
      cuda:
        description: The CUDA version of the image
        type: string
        required: true
      image:
        description: The base image
        type: string
        default: debian:12-slim
      build_args:
        description: More arguments for docker build
        type: string
        default: ""
      extra_env:
        description: NAME=value for the command
        type: string
        default: "[]"
      command:
        description: What to run in the container
        type: string
        default: sh build.sh
      then:
        description: A second command
        type: string
        default: ""
      deploy:
        description: What scheduled and manual runs do last
        type: string
        default: ""
      gpus:
        description: "\"all\" on a host with GPUs"
        type: string
        default: ""
      runner:
        description: The label of the CI runner
        type: string
        default: gpu
      registries:
        description: registries
        type: string
        default: "[\"registry.example.com\",\"mirror.example.com\"]"
    secrets:
      REGISTRY_PASSWORD:
        required: false
permissions:
  contents: read
jobs:
  gates:
    name: gates (${{ matrix.cell }}, ${{ matrix.os }})
    if: github.repository == 'example/container-build'
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: true
      matrix:
        include:
          - {cell: "all", os: linux, runner: ["self-hosted", "linux", "${{ inputs.runner || 'gpu' }}"]}
    env:
      GATES_PARAM_CUDA: ${{ inputs.cuda }}
      GATES_PARAM_IMAGE: ${{ inputs.image }}
      GATES_PARAM_BUILD_ARGS: ${{ inputs.build_args }}
      GATES_PARAM_EXTRA_ENV: ${{ inputs.extra_env }}
      GATES_PARAM_COMMAND: ${{ inputs.command }}
      GATES_PARAM_THEN: ${{ inputs.then }}
      GATES_PARAM_DEPLOY: ${{ inputs.deploy }}
      GATES_PARAM_GPUS: ${{ inputs.gpus }}
      GATES_PARAM_RUNNER: ${{ inputs.runner }}
      GATES_PARAM_REGISTRIES: ${{ inputs.registries }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
          ref: ${{ github.event_name == 'pull_request_target' && github.event.pull_request.head.sha || '' }}
      - name: Check that this workflow is up to date
        run: xtask ci github build --check-jobs c713f37737d074ff
      - id: state
        if: runner.environment != 'self-hosted'
        run: xtask ci state
      - id: tools
        if: runner.environment != 'self-hosted'
        uses: actions/cache/restore@v5
        with:
          path: ${{ steps.state.outputs.tools }}
          key: tools/build.${{ matrix.cell }}.${{ matrix.os }}/${{ runner.arch }}/${{ steps.state.outputs.tools-key }}
      - id: builds
        if: runner.environment != 'self-hosted'
        uses: actions/cache/restore@v5
        with:
          path: ${{ steps.state.outputs.builds }}
          key: builds/build.${{ matrix.cell }}.${{ matrix.os }}/${{ runner.arch }}/${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: builds/build.${{ matrix.cell }}.${{ matrix.os }}/${{ runner.arch }}/
      - name: Run the gates
        id: gate
        run: exec xtask gate
        env:
          REGISTRY_PASSWORD: ${{ github.event_name != 'merge_group' && github.event_name != 'pull_request' && github.event_name != 'push' && secrets.REGISTRY_PASSWORD || '' }}
      - if: always()
        run: xtask cleanup
        env:
          REGISTRY_PASSWORD: ${{ github.event_name != 'merge_group' && github.event_name != 'pull_request' && github.event_name != 'push' && secrets.REGISTRY_PASSWORD || '' }}
      - name: Upload the artifacts
        if: always() && steps.gate.outputs.artifacts
        uses: actions/upload-artifact@v7
        with:
          name: build-${{ matrix.cell }}-${{ matrix.os }}
          path: ${{ steps.gate.outputs.artifacts }}
          overwrite: true
          include-hidden-files: true
      - name: Upload the logs
        if: always() && steps.gate.outputs.logs
        uses: actions/upload-artifact@v7
        with:
          name: logs-build-${{ matrix.cell }}-${{ matrix.os }}
          path: ${{ steps.gate.outputs.logs }}
          overwrite: true
          include-hidden-files: true
      - if: runner.environment != 'self-hosted' && steps.tools.outputs.cache-hit != 'true' && github.event_name != 'pull_request_target' && github.event_name != 'workflow_run' && github.event_name != 'issue_comment'
        uses: actions/cache/save@v5
        with:
          path: ${{ steps.state.outputs.tools }}
          key: tools/build.${{ matrix.cell }}.${{ matrix.os }}/${{ runner.arch }}/${{ steps.state.outputs.tools-key }}
      - if: "!cancelled() && steps.builds.outcome == 'success' && github.event_name != 'pull_request_target' && github.event_name != 'workflow_run' && github.event_name != 'issue_comment'"
        uses: actions/cache/save@v5
        with:
          path: ${{ steps.state.outputs.builds }}
          key: builds/build.${{ matrix.cell }}.${{ matrix.os }}/${{ runner.arch }}/${{ github.run_id }}-${{ github.run_attempt }}
  passed:
    name: build passed
    needs: [gates]
    if: always() && (contains(fromJSON('["pull_request","pull_request_target","pull_request_review","pull_request_review_comment","merge_group"]'), github.event_name) || (github.repository == 'example/container-build'))
    runs-on: ["self-hosted", "linux", "${{ inputs.runner || 'gpu' }}"]
    permissions: {}
    steps:
      - name: Fail unless gates has passed
        if: needs.gates.result != 'success'
        run: exit 1
