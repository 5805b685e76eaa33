# Written by `xtask ci github` from .config/gates.toml.
# The runners need xtask on PATH, since `[ci] xtask` does not say where to get it.
name: release
"on":
  push:
    branches: ["release/*"]
  schedule:
    - cron: 0 18 * * *
  workflow_dispatch:
    inputs:
      pythons:
        description: pythons
        type: string
        default: "[\"3.8\",\"3.9\",\"3.10\",\"3.11\",\"3.12\"]"
      image:
        description: image
        type: string
        default: debian:12-slim
      cuda_image:
        description: The image of the CUDA cells, if it is another
        type: string
        default: ""
      repository:
        description: In CI, another repository to build
        type: string
        default: ""
      ref:
        description: In CI, its branch, tag or commit
        type: string
        default: ""
  workflow_call:
    inputs:
      pythons:
        description: pythons
        type: string
        default: "[\"3.8\",\"3.9\",\"3.10\",\"3.11\",\"3.12\"]"
      image:
        description: image
        type: string
        default: debian:12-slim
      cuda_image:
        description: The image of the CUDA cells, if it is another
        type: string
        default: ""
      repository:
        description: In CI, another repository to build
        type: string
        default: ""
      ref:
        description: In CI, its branch, tag or commit
        type: string
        default: ""
    secrets:
      AWS_ACCESS_KEY_ID:
        required: false
      AWS_ACCESS_KEY_ID_READ_ONLY:
        required: false
      AWS_SECRET_ACCESS_KEY:
        required: false
      AWS_SECRET_ACCESS_KEY_READ_ONLY:
        required: false
      STORE_BUCKET:
        required: false
      STORE_ENDPOINT:
        required: false
      WEBHOOK_TOKEN:
        required: false
concurrency:
  group: nightly-release-${{ github.ref }}
  cancel-in-progress: true
permissions:
  contents: read
jobs:
  date:
    name: date
    runs-on: ["self-hosted", "linux", "build"]
    outputs:
      date: ${{ steps.today.outputs.date }}
    steps:
      - id: today
        run: echo "date=$(date -u +%F)" >> "$GITHUB_OUTPUT"
  gates:
    name: gates (${{ matrix.cell }}, ${{ matrix.os }})
    needs: [date]
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      max-parallel: 6
      matrix:
        include:
          - {cell: "cu122", os: linux, runner: ["self-hosted", "linux", "build"]}
          - {cell: "cu121", os: linux, runner: ["self-hosted", "linux", "build"]}
          - {cell: "cu118", os: linux, runner: ["self-hosted", "linux", "build"]}
          - {cell: "cpu", os: linux, runner: ["self-hosted", "linux", "build"]}
    timeout-minutes: 630
    env:
      GATES_PARAM_PYTHONS: ${{ inputs.pythons }}
      GATES_PARAM_IMAGE: ${{ inputs.image }}
      GATES_PARAM_CUDA_IMAGE: ${{ inputs.cuda_image }}
      GATES_PARAM_REPOSITORY: ${{ inputs.repository }}
      GATES_PARAM_REF: ${{ inputs.ref }}
      GATES_VAR_AWS_REGION: ${{ vars.AWS_REGION }}
      GATES_VAR_STORE_BUCKET: ${{ vars.STORE_BUCKET }}
      GATES_VAR_STORE_ENDPOINT: ${{ vars.STORE_ENDPOINT }}
      CELL: ${{ matrix.cell }}
      GATES_DATE: ${{ needs.date.outputs.date }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
          repository: ${{ inputs.repository || github.repository }}
          ref: ${{ inputs.ref }}
      - name: Check that this workflow is up to date
        run: xtask ci github release --check-jobs 4568132e44c29c53
      - name: Run the gates
        id: gate
        run: exec xtask gate --cell "${CELL}"
        env:
          GATES_SECRET_AWS_ACCESS_KEY_ID: ${{ contains(fromJSON('["pull_request","pull_request_target","pull_request_review","pull_request_review_comment","workflow_run","issue_comment"]'), github.event_name) && secrets.AWS_ACCESS_KEY_ID_READ_ONLY || !(contains(fromJSON('["pull_request","pull_request_target","pull_request_review","pull_request_review_comment","workflow_run","issue_comment"]'), github.event_name)) && secrets.AWS_ACCESS_KEY_ID || '' }}
          GATES_SECRET_AWS_SECRET_ACCESS_KEY: ${{ contains(fromJSON('["pull_request","pull_request_target","pull_request_review","pull_request_review_comment","workflow_run","issue_comment"]'), github.event_name) && secrets.AWS_SECRET_ACCESS_KEY_READ_ONLY || !(contains(fromJSON('["pull_request","pull_request_target","pull_request_review","pull_request_review_comment","workflow_run","issue_comment"]'), github.event_name)) && secrets.AWS_SECRET_ACCESS_KEY || '' }}
          GATES_SECRET_STORE_BUCKET: ${{ secrets.STORE_BUCKET }}
          GATES_SECRET_STORE_ENDPOINT: ${{ secrets.STORE_ENDPOINT }}
          WEBHOOK_TOKEN: ${{ secrets.WEBHOOK_TOKEN }}
          GATES_REMOTE_READ_ONLY: ${{ contains(fromJSON('["pull_request","pull_request_target","pull_request_review","pull_request_review_comment","workflow_run","issue_comment"]'), github.event_name) }}
      - if: always()
        run: xtask cleanup
        env:
          GATES_SECRET_AWS_ACCESS_KEY_ID: ${{ contains(fromJSON('["pull_request","pull_request_target","pull_request_review","pull_request_review_comment","workflow_run","issue_comment"]'), github.event_name) && secrets.AWS_ACCESS_KEY_ID_READ_ONLY || !(contains(fromJSON('["pull_request","pull_request_target","pull_request_review","pull_request_review_comment","workflow_run","issue_comment"]'), github.event_name)) && secrets.AWS_ACCESS_KEY_ID || '' }}
          GATES_SECRET_AWS_SECRET_ACCESS_KEY: ${{ contains(fromJSON('["pull_request","pull_request_target","pull_request_review","pull_request_review_comment","workflow_run","issue_comment"]'), github.event_name) && secrets.AWS_SECRET_ACCESS_KEY_READ_ONLY || !(contains(fromJSON('["pull_request","pull_request_target","pull_request_review","pull_request_review_comment","workflow_run","issue_comment"]'), github.event_name)) && secrets.AWS_SECRET_ACCESS_KEY || '' }}
          GATES_SECRET_STORE_BUCKET: ${{ secrets.STORE_BUCKET }}
          GATES_SECRET_STORE_ENDPOINT: ${{ secrets.STORE_ENDPOINT }}
          WEBHOOK_TOKEN: ${{ secrets.WEBHOOK_TOKEN }}
          GATES_REMOTE_READ_ONLY: ${{ contains(fromJSON('["pull_request","pull_request_target","pull_request_review","pull_request_review_comment","workflow_run","issue_comment"]'), github.event_name) }}
      - name: Upload the artifacts
        if: always() && steps.gate.outputs.artifacts
        uses: actions/upload-artifact@v7
        with:
          name: release-${{ matrix.cell }}-${{ matrix.os }}
          path: ${{ steps.gate.outputs.artifacts }}
          overwrite: true
          include-hidden-files: true
      - name: Upload the logs
        if: always() && steps.gate.outputs.logs
        uses: actions/upload-artifact@v7
        with:
          name: logs-release-${{ matrix.cell }}-${{ matrix.os }}
          path: ${{ steps.gate.outputs.logs }}
          overwrite: true
          include-hidden-files: true
  passed:
    name: release passed
    needs: [gates]
    if: always()
    runs-on: ["self-hosted", "linux", "build"]
    permissions: {}
    steps:
      - name: Fail unless gates has passed
        if: needs.gates.result != 'success'
        run: exit 1
