# Findings that `replay test` lists without failing, until they expire.
accepted:
  - finding: f-c3bd5631
    cassette: refund.cassette
    reason: The shop takes no idempotency keys until its next release.
    expires: 2027-03-31
