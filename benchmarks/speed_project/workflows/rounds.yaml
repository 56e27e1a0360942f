steps:
  - id: polish
    repeat: {max: 200, until: "${{ round == input.rounds }}"}
    steps:
      - {id: draft, agent: double, input: "${{ round }}"}
      - {id: critic, agent: double, input: "${{ steps.draft }}"}
