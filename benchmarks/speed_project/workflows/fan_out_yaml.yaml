concurrency: 50
steps:
  - {id: double, agent: double, for_each: "${{ input.inputs }}"}
