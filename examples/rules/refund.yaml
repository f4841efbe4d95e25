description: The model is throttled, and later the refund goes through while its answer is lost.
rules:
  - fault: http.rate_limit
    target: model:1
    retry_after: 1s
  - fault: tool.lost_reply
    target: POST */refunds
    stage: 2
