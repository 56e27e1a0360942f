workdir: books
agents:
  - {name: scribe, instructions: scribe, tools: [write, bash]}
steps:
  - {id: side, agent: scribe, prompt: "${{ input }}-side"}
  - {id: main, agent: scribe, prompt: "${{ input }}", after: side}
