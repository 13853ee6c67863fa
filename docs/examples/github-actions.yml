# Fails a pull request whose requirements.txt brings a PyTorch that trains wrongly, or more slowly
# than that of the base branch. Copy it to .github/workflows/, and set the repository variable
# LOCKSTEP_GIT_URL to the address of a Lockstep repository. To gate a GPU, name a runner with one.
name: Lockstep
on:
  pull_request:
    paths: [requirements.txt]
permissions:
  contents: read

jobs:
  upgrade:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    env:
      URL: ${{ vars.LOCKSTEP_GIT_URL }}
    steps:
      - uses: actions/checkout@v4
        with: {path: candidate, ref: "${{ github.sha }}"}
      - uses: actions/checkout@v4
        with: {path: baseline, ref: "${{ github.base_ref }}"}

      # A hosted runner is another machine each time, so the baseline is made beside the candidate.
      - name: Train with each PyTorch
        run: |
          for side in baseline candidate; do
            python3 -m venv --clear venv
            venv/bin/pip install --no-cache-dir -r $side/requirements.txt
            venv/bin/pip install --no-cache-dir "git+$URL"
            venv/bin/lockstep-pretrain --kernels reference --out runs/$side
          done

      - name: Give the verdict
        if: ${{ !cancelled() }}
        run: >
          venv/bin/lockstep-compare --baseline runs/baseline runs/candidate
          --max-slowdown 10 --out "$GITHUB_STEP_SUMMARY" --html report.html --junit junit.xml

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: lockstep
          path: |
            runs
            report.html
            junit.xml
