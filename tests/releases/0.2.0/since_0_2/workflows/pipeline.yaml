labels: {desk: post}
steps:
  - id: each
    for_each: [a, b]
    steps:
      - id: rounds
        repeat: {max: 2}
        steps:
          - {id: part, team: mailing, input: "${{ input }}-${{ item }}${{ round }}"}
