agents:
  - {name: greeter, instructions: greeter, remember: true}
steps:
  - {id: greet, agent: greeter, prompt: "${{ input }}"}
  - {id: reply, wait: reply, after: greet, deadline: 3650d}
  - {id: thanks, wait: thanks, after: reply}
output: ["${{ run.previous }}", "${{ steps.greet }}", "${{ steps.reply }}", "${{ steps.thanks }}"]
