apiVersion: agent-governance/v1
kind: Policy
metadata: {name: shop, version: "1.0"}
spec:
  defaults: {action: deny, max_tool_calls: 20}
  rules:
    - {name: allow-lookups, tool_name: "get_*", action: allow, priority: 90}
    - {name: allow-refunds, tool_name: issue_refund, action: allow, priority: 50}
