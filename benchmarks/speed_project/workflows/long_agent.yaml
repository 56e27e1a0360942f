steps:
  - {id: work, agent: own_agent, input: "${{ input.text }}"}
