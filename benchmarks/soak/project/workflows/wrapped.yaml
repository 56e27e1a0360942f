description: A program under the gateway pays each part of an order.
agents:
  - {name: clerk, command: [python, clerk.py], gateway: {effects: {price: read}},
     max_retries: 30, max_outage: 15m, backoff: {initial: 200ms, max: 1s}, timeout: 60s}
steps:
  - {id: settle, agent: clerk, for_each: [a, b], input: "${{ input.order }}/${{ item }}"}
  - {id: tell, tool: mail, input: {name: "${{ input.order }}", text: "${{ steps.settle | join(' + ') }}"}}
