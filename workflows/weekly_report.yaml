# Each week is a run. In a thread, it is compared with the week before:
#   retinue run weekly_report --thread routes -i routes=@samples/weeks/week-11.csv --model anthropic:claude-sonnet-5-5
#   retinue run weekly_report --thread routes -i routes=@samples/weeks/week-12.csv --model anthropic:claude-sonnet-5-5
name: weekly_report
description: Reports on a week's figures. A person sees the report if the critic has not accepted it.

input:
  type: object
  required: [routes]
  properties:
    routes:
      type: array
      items:
        type: object
        required: [route, crossings, cancelled, passengers]
        properties:
          route: {type: string}
          crossings: {type: integer}
          cancelled: {type: integer}
          passengers: {type: integer}

budget: {tokens: 300000}

agents:
  - name: analyst
    instructions: >-
      List the three things that matter most in a ferry company's figures for this week, and how they differ
      from last week's if you have those. Give the figures for each.

steps:
  - id: findings
    agent: analyst
    prompt: |
      This week: ${{ input.routes }}
      Last week: ${{ run.previous.routes if run.previous else 'unknown' }}

  - id: report
    team: polish
    input:
      brief: "A weekly report for the board, of at most 150 words, on these findings: ${{ steps.findings }}"
    review: {when: "${{ not output.accepted }}"}

output:
  report: ${{ steps.report.text }}
  routes: ${{ input.routes }}
