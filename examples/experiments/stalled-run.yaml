experiment:
  id: stalled-run
  hypothesis: "A run whose model falls silent in mid-answer is noticed within a minute, and ended."
  alerts: true
  fault: {type: http.stall, how: body, target: model, duration: 3m, scope: canary}
  verify:
    - alert.fired within 60s
    - zero_runs_in_non_terminal_state
