description: Tools are unreliable, if the agent has any.
rules:
  - fault: tool.flaky
    target: read
    optional: true
  - fault: mcp.error
    optional: true
