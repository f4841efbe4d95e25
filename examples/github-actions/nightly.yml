# Copy to .github/workflows/. It tries every mutant on four machines, and merges what they find.
name: Replay nightly

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

# A model's client will not start without a key, and a replay takes any. Name the one that your agent reads.
env:
  OPENAI_API_KEY: dummy

jobs:
  shard:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    env:
      SHARD: ${{ matrix.shard }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # An agent that commits is replayed from the commit of its recording.
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install -r requirements-dev.txt
      # The agent is contained without this step too, but more slowly.
      - name: Allow user namespaces
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      # Status 1 means findings, which the merge reports.
      - name: Run this shard
        run: replay test refund.cassette --shard "$SHARD/4" --db "shard-$SHARD.db" -- python agent.py || [ $? = 1 ]
      - uses: actions/upload-artifact@v4
        with:
          name: shard-${{ matrix.shard }}
          path: shard-${{ matrix.shard }}.db

  merge:
    needs: shard
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # An agent that commits is replayed from the commit of its recording.
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install -r requirements-dev.txt
      - uses: actions/download-artifact@v5
        with:
          pattern: shard-*
          merge-multiple: true
      - name: No new finding
        run: replay merge shard-*.db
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
