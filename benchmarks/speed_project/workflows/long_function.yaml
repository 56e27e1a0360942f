steps:
  - {id: work, agent: own_function, input: "${{ input.text }}"}
