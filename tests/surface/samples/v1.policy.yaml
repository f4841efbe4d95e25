apiVersion: agent-governance/v1
kind: Policy
metadata: {name: shop, version: "1.0"}
spec:
  defaults: {action: deny, max_tool_calls: 20}
  rules:
    - {name: lookups, tool_name: "get_*", action: allow, priority: 90, description: Reading is free.}
