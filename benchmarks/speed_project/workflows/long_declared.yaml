agents:
  - {name: lead, instructions: Work., tools: [look_up, sign, post], delegates: [double], max_turns: 1000}
steps:
  - {id: work, agent: lead, input: "${{ input.text }}"}
