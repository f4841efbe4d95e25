version: 1
description: A bad afternoon at the shop.
hosts: [api.openai.com, "*.shop.example:8443"]
scopes:
  canary: {tenant: canary, task: [refund, search], run: nightly, headers: {x-region: eu}, percent: 50%}
scope: canary
expires: 3m
budget: 200
rules:
  - model.503,times=always
  - fault: tool.slow
    target: tool:get_order
    seconds: 8
    description: The order service crawls.
    hosts: [eu.shop.example]
    scope: {percent: 5}
    expires: 1h
    budget: 20
  - {fault: workflow.kill, optional: true}
