version: 1
accepted:
  - finding: f-c3bd5631
    cassette: "refund.cassette"
    reason: "The shop takes no idempotency keys yet."
    expires: 2027-03-31
    summary: "POST /refunds done twice, baseline once"
