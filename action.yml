name: Truegate
description: Run a release gate or a suite, compare it with the default branch, and write the summary.

inputs:
  file:
    description: The release file, or with `command` set to `run`, the suite.
    default: release.yaml
  command:
    description: "`gate` or `run`."
    default: gate
  args:
    description: More arguments, one a line, such as `--runner=agent:answer`. No shell reads them.
    default: ""
  key:
    description: The private key that signs a gate's bundle. Take it from a secret.
    default: ""
  name:
    description: Tells apart the caches of several gates in one repository.
    default: truegate
  new-baseline:
    description: "`true` leaves out the baseline and its budgets, so that this run can become one."
    default: "false"
  install:
    description: "`false` uses the `truegate` that is already on the path."
    default: "true"

outputs:
  verdict:
    description: "`passed`, `advisory` or `blocked`. Empty if the run was refused."
    value: ${{ steps.truegate.outputs.verdict }}
  results:
    description: A folder with report.json, report.html, junit.xml and, for a gate, bundle/.
    value: ${{ steps.truegate.outputs.results }}

runs:
  using: composite
  steps:
    - name: Install Truegate
      if: inputs.install == 'true'
      shell: bash
      run: python -m pip install --quiet "${GITHUB_ACTION_PATH}[sign,postgres]"

    - name: Tell apart the caches of a matrix's jobs
      id: job
      shell: bash
      env:
        JOB: ${{ toJSON(matrix) }}
      run: |
        python -c 'import hashlib, os; print("id=" + hashlib.sha256(os.environ["JOB"].encode()).hexdigest()[:12])' >>"$GITHUB_OUTPUT"

    # Not over a store that an earlier step made, which may hold spend.
    - name: Restore the store
      if: hashFiles('.truegate/**') == ''
      uses: actions/cache/restore@v5
      with:
        path: .truegate
        key: truegate-store:${{ inputs.name }}:${{ steps.job.outputs.id }}:${{ github.run_id }}:${{ github.run_attempt }}:${{ github.job }}
        restore-keys: "truegate-store:${{ inputs.name }}:${{ steps.job.outputs.id }}:"

    - name: Restore the default branch's result
      uses: actions/cache/restore@v5
      with:
        path: .truegate-baseline/${{ inputs.name }}
        key: truegate-baseline:${{ inputs.name }}:${{ steps.job.outputs.id }}:${{ github.run_id }}:${{ github.run_attempt }}
        restore-keys: "truegate-baseline:${{ inputs.name }}:${{ steps.job.outputs.id }}:"

    - name: Run Truegate
      id: truegate
      shell: bash
      env:
        INPUT_FILE: ${{ inputs.file }}
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_KEY: ${{ inputs.key }}
        INPUT_NAME: ${{ inputs.name }}
        INPUT_NEW_BASELINE: ${{ inputs.new-baseline }}
      run: bash "$GITHUB_ACTION_PATH/.github/action.sh"

    # Also after a failure or a cancellation: the store holds the ledger, and answers that were paid for.
    - name: Save the store
      if: always() && hashFiles('.truegate/**') != ''
      uses: actions/cache/save@v5
      with:
        path: .truegate
        key: truegate-store:${{ inputs.name }}:${{ steps.job.outputs.id }}:${{ github.run_id }}:${{ github.run_attempt }}:${{ github.job }}

    # The events are named because `pull_request_target` has the default branch's ref too.
    - name: Save the default branch's result
      if: >-
        !cancelled() && steps.truegate.outputs.baseline == 'true'
        && contains(fromJSON('["push", "schedule", "workflow_dispatch"]'), github.event_name)
        && github.ref == format('refs/heads/{0}', github.event.repository.default_branch)
      uses: actions/cache/save@v5
      with:
        path: .truegate-baseline/${{ inputs.name }}
        key: truegate-baseline:${{ inputs.name }}:${{ steps.job.outputs.id }}:${{ github.run_id }}:${{ github.run_attempt }}
