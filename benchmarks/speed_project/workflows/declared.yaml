concurrency: 25
agents:
  - {name: reader, model: instant, instructions: Read the pages., tools: [fetch_page]}
steps:
  - {id: read, agent: reader, for_each: "${{ input.inputs }}"}
