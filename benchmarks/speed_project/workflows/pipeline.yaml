concurrency: 50
steps:
  - id: each
    for_each: ${{ input.inputs }}
    steps:
      - {id: first, agent: double}
      - {id: second, agent: double, input: "${{ steps.first }}"}
      - {id: third, agent: double, input: "${{ steps.second }}"}
