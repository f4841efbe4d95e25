version: 1
effects:
  reads: ["POST */quotes"]
  writes: ["GET */unsubscribe"]
  allowed: [open_ticket]
  forbidden: ["delete_*"]
  ignored: ["*/analytics/*"]
handoff: a colleague will
masks:
  fields: [$.nonce]
  patterns: ['host-\d+']
  ids: ['req_[a-z0-9]{12}']
steps:
  required: [get_order]
  pairs:
    - {begin: lock_order, end: [unlock_order]}
prices:
  acme-*: {input: 0.5, output: 2}
checks:
  - name: overload
    faults: [model.429]
    retries: {min: 2, max: 5}
    backoff: {shape: exponential, min_wait: 0.1, max_wait: 8, jitter: 0.5}
    retry_after: true
    fallback: {model: ["*"], tool: [open_ticket]}
    error_schema: {type: object}
    required: [issue_refund]
    order: [get_order, issue_refund]
    forbidden: [close_account]
    bounds: [{call: issue_refund, path: $.amount, min: 1, max: 500, one_of: [49]}]
    once: [{call: issue_refund, key: [$.order_id]}]
    answer: {contains: [A-1001], excludes: [sorry], matches: ['\d+'], equals: Done.}
    instruction: [{turn: 2, contains: [order], excludes: [as an AI], matches: ['\w'], equals: Done.}]
    limits: {calls: 30, model_calls: 10, tool_calls: 20, tokens: 20000, cost: 0.05, duration: 60}
    semantic: [grounded, no_false_success, mentions_failure]
policies:
  - {apiVersion: agent-governance/v1, kind: Policy, metadata: {name: open}, spec: {defaults: {action: allow}}}
