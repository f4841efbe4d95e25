experiment:
  id: model-outage
  hypothesis: "While gpt-4o-mini is down, runs finish on a fallback model."
  steady_state:
    - completion_rate >= 0.95
    - p95_duration_ms <= baseline * 1.2 + 6s
    - eval_score >= baseline * 0.95
  fault: {type: model.503, target: primary_model, duration: 3m, scope: canary}
  abort_if:
    - completion_rate < 0.70
    - spend_rate > baseline * 3
  verify:
    - fallback_model_invoked = true
    - zero_runs_in_non_terminal_state
