# Reproduces one table on the official data. docs/regression.md says how to set the runner up.
name: Paper tier

on:
  workflow_dispatch:
    inputs:
      table:
        description: The table to reproduce and hold to its published values
        default: eoras-1
      jobs:
        description: Runs at once, one GPU each
        default: "1"

permissions:
  contents: read

jobs:
  paper:
    runs-on: [self-hosted, gpu]
    timeout-minutes: 7200
    env:
      AMODALBENCH_DATA: ${{ vars.AMODALBENCH_DATA }}
      # A folder per commit, or an earlier commit's records would spare every run.
      AMODALBENCH_WORK: ${{ vars.AMODALBENCH_WORK }}/${{ github.sha }}
      TABLE: ${{ inputs.table }}
      JOBS: ${{ inputs.jobs }}
    steps:
      - uses: actions/checkout@v4
      - run: make reproduce-table TIER=paper ARGS=--remeasure
      - run: .venv/bin/amodalbench check --only paper --require "$TABLE"
      - if: always()
        run: .venv/bin/amodalbench publish "$TABLE"
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: results
          path: results
