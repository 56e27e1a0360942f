agents:
  - {name: mailer, instructions: mailer, tools: [send]}
steps:
  - {id: mail, agent: mailer, prompt: "${{ input }}"}
