description: Pays one part of an order.
agents:
  - {name: clerk, tools: [price, pay], max_retries: 30, max_outage: 15m, backoff: {initial: 200ms, max: 1s}, timeout: 60s}
steps:
  - {id: clerk, agent: clerk, prompt: "${{ input }}"}
