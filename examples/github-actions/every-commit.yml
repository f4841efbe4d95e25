# Copy to .github/workflows/. It needs no secret, since nothing here contacts a model.
name: Replay

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

# A model's client will not start without a key, and a replay takes any. Name the one that your agent reads.
env:
  OPENAI_API_KEY: dummy

jobs:
  replay:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # An agent that commits is replayed from the commit of its recording.
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install the agent, Replay and pytest
        run: pip install -r requirements-dev.txt
      # The agent is contained without this step too, but more slowly.
      - name: Allow user namespaces
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - name: Pinned findings stay fixed
        run: pytest tests/pins
      - name: No new finding among the most telling mutants
        if: ${{ !cancelled() }}
        run: replay test refund.cassette --budget 100 -- python agent.py
      - name: Write the reports
        if: ${{ !cancelled() }}
        run: replay report --markdown summary.md --html report.html
      - name: Show the summary
        if: ${{ !cancelled() }}
        run: cat summary.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: replay-report
          path: report.html
