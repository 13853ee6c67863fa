# Fails a pull request if the runner's CPU trains wrongly. Copy it to .github/workflows/, and set
# the repository variable LOCKSTEP_GIT_URL to the address of a Lockstep repository.
name: Lockstep
on: [push, pull_request]
permissions:
  contents: read

jobs:
  cpu:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - name: Get Lockstep
        env:
          URL: ${{ vars.LOCKSTEP_GIT_URL }}
        run: git clone --depth 1 "$URL" lockstep

      # This downloads LibTorch and builds first.
      - name: Train, and check against float64
        run: lockstep/run pretrain --device cpu --out results

      # To require the very bits of a run that you trust, add `--baseline RUN`.
      - name: Give the verdict
        if: ${{ !cancelled() }}
        run: >
          lockstep/run compare --strict results
          --out "$GITHUB_STEP_SUMMARY" --html report.html --junit junit.xml

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: lockstep
          path: |
            results
            report.html
            junit.xml
