concurrency: 50
steps:
  - {id: measure, agent: length, for_each: "${{ input.inputs }}"}
