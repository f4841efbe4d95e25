version: 1
experiment:
  id: outage
  hypothesis: Runs finish on the fallback model.
  owner: payments
  steady_state: [completion_rate(refund) >= 95%, p95_duration_ms <= baseline * 1.2 + 2s]
  fault:
    - {type: model.503, target: primary_model, duration: 3m, scope: canary, budget: 200}
    - {type: tool.slow, seconds: 8, scope: canary}
  abort_if: [spend_rate > baseline * 3]
  verify: [fallback_model_invoked = true, alert.fired(Outage) within 60s]
  scopes: {canary: {tenant: canary}}
  primary_model: gpt-4o
  fallback_model: gpt-4o-mini
  alerts: true
  notify: https://hooks.example/replay
  baseline: 2m
  settle: 30s
  runs: 5
  follow_ups: [Tell the support team.]
