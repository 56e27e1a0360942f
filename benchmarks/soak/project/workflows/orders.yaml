name: orders
description: A lead has two clerks pay, a person signs the result off, and a mail goes out.
agents:
  - name: lead
    instructions: Have the clerks settle both parts of the order.
    delegates: [clerk]
    review: always
    max_retries: 30
    max_outage: 15m
    backoff: {initial: 200ms, max: 1s}
    timeout: 60s
  - name: clerk
    instructions: Look the price up, and pay it.
    tools: [price, pay]
    max_retries: 30
    max_outage: 15m
    backoff: {initial: 200ms, max: 1s}
    timeout: 60s
steps:
  - id: settle
    agent: lead
    prompt: ${{ input.order }}
  - id: tell
    tool: mail
    input: {name: "${{ input.order }}", text: "${{ steps.settle }}"}
