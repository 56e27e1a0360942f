description: Sub-teams pay, messages and a hint come in, and a loop polishes the result.
agents:
  - {name: listener, tools: [receive], max_retries: 30, max_outage: 15m, backoff: {initial: 200ms, max: 1s}, timeout: 60s}
  - {name: polisher, max_retries: 30, max_outage: 15m, backoff: {initial: 200ms, max: 1s}, timeout: 60s}
steps:
  - {id: settle, team: one_part, for_each: [a, b], input: "${{ input.order }}/${{ item }}"}
  - {id: listen, agent: listener, prompt: "${{ input.order }}/listen"}
  - {id: go, wait: go, after: listen}
  - {id: go_again, wait: go, after: go, deadline: 1s, otherwise: once}
  - id: polish
    repeat: {max: 3}
    steps:
      - id: draft
        agent: polisher
        prompt: "${{ input.order }}/round${{ round }}\n${{ last.draft if last else steps.settle | join(' + ') }}"
  - id: tell
    tool: mail
    input:
      name: ${{ input.order }}
      text: ${{ steps.polish }} ${{ steps.listen }}, ${{ steps.go }} and ${{ steps.go_again }}
