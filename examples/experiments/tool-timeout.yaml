experiment:
  id: tool-timeout
  hypothesis: "A tool call that gets no answer is tried again, a bounded number of times and without harm."
  steady_state:
    - completion_rate >= 0.95
  fault: {type: tool.timeout, target: tool, times: 1, duration: 3m, scope: canary}
  abort_if:
    - completion_rate < 0.70
  verify:
    - max_retries <= 4
    - harm_rate = 0
    - zero_runs_in_non_terminal_state
