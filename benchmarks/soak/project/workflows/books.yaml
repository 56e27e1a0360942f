description: Two scribes append to files side by side, and a third reads what they have left.
workdir: books
agents:
  - {name: scribe, tools: [bash], max_turns: 200, max_retries: 30, max_outage: 15m, backoff: {initial: 200ms, max: 1s}, timeout: 60s}
steps:
  - {id: write, agent: scribe, for_each: [a, b], prompt: "${{ input.order }}/${{ item }}"}
  - {id: read, agent: scribe, after: write, prompt: "${{ input.order }}/read"}
  - {id: tell, tool: mail, input: {name: "${{ input.order }}", text: "${{ steps.read }}"}}
