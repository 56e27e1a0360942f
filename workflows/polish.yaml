# `weekly_report` calls this team. It also runs alone:
#   retinue run polish -i brief="A notice that the 7:15 ferry leaves from pier 2 today"
name: polish
description: A writer and a critic work on a text, for up to four rounds.

input:
  type: object
  required: [brief]
  properties:
    brief: {type: string}

agents:
  - name: writer
    instructions: >-
      Write the text that the brief asks for, with no figure that is not in it. If you are given a draft and
      notes, improve that draft.

  - name: critic
    instructions: >-
      Say whether the draft does what the brief asks, plainly and with the right figures. If it does not, say in
      your notes what to change.
    output:
      type: object
      required: [ok, notes]
      properties:
        ok: {type: boolean}
        notes: {type: string}

steps:
  - id: rounds
    repeat: {max: 4, until: "${{ steps.critic.ok }}"}
    steps:
      - id: draft
        agent: writer
        prompt: |
          Brief: ${{ input.brief }}
          Draft: ${{ last.draft or 'none yet' }}
          Notes: ${{ last.critic.notes if last else 'none yet' }}

      - id: critic
        agent: critic
        prompt: |
          Brief: ${{ input.brief }}
          Draft: ${{ steps.draft }}
    output: ${{ steps.draft }}

output:
  text: ${{ steps.rounds }}
  accepted: ${{ not tasks.rounds.exhausted }}
