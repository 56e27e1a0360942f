agents:
  - {name: asker, instructions: asker, tools: [ask_person, receive]}
steps:
  - {id: ask, agent: asker, prompt: "${{ input }}"}
