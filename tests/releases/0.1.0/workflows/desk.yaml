
agents:
  - {name: lead, delegates: [clerk]}
  - {name: clerk, instructions: clerk, tools: [lookup, pay]}
  - note
steps:
  - {id: lead, agent: lead}
  - {id: note, agent: note, input: "${{ steps.lead }}"}
