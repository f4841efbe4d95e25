# Laid over shop.yaml, this stops refunds: the priorities tie, and deny wins a tie.
apiVersion: agent-governance/v1
kind: Policy
metadata:
  name: freeze
  version: "1.0"
spec:
  defaults:
    action: allow
    max_tool_calls: 10
  rules:
    - name: no-refunds
      tool_name: issue_refund
      action: deny
      priority: 50
