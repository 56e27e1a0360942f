agents:
  - name: clerk
    instructions: clerk
    tools: [lookup, upsert, send, pay, write_artifact, list_artifacts, read]
    delegates: [junior]
  - {name: junior, instructions: junior, output: {type: array, items: {type: string}}}
  - assistant
  - routine
  - name: stamp
    command: [sh, -c, 'echo "$(cat): stamp $RETINUE_IDEMPOTENCY_KEY" >> calls.log; echo stamped']
steps:
  - {id: clerk, agent: clerk, input: "${{ input }}"}
  - {id: assistant, agent: assistant, input: "${{ input }}", after: clerk}
  - {id: routine, agent: routine, input: "${{ input }}", after: assistant}
  - {id: stamp, agent: stamp, input: "${{ input }}", after: routine}
  - {id: file, tool: upsert, input: {row: "${{ input }}"}, after: stamp}
output: ["${{ steps.clerk }}", "${{ steps.assistant }}", "${{ steps.routine }}", "${{ steps.stamp }}", "${{ steps.file }}"]
