# It needs Linux with python3, and a model that calls tools well, which the local one does not:
#   retinue run fix --model anthropic:claude-sonnet-5-5
#   retinue patch last
#   retinue apply last
name: fix
description: Fixes a failing test in a private copy of a repository, and has the change reviewed.

workdir: samples/shop
budget: {tokens: 300000}

agents:
  - name: fixer
    instructions: >-
      Run `python3 -m unittest`, find why a test fails, and fix the cause with the smallest change. Leave the
      tests as they are. Say what was wrong.
    tools: [read, glob, grep, write, edit, bash]
    max_turns: 50

  - name: tests
    command: [python3, -m, unittest]
    max_retries: 0

  - name: reviewer
    instructions: >-
      Review the change that `git diff` shows. Change nothing. Say whether it fixes the cause, and what it might break.
    tools: [read, grep, bash]

steps:
  - {id: fix, agent: fixer, prompt: Make the tests pass.}
  - {id: test, agent: tests, after: fix}
  - {id: review, agent: reviewer, after: test, prompt: "The fixer says: ${{ steps.fix }}"}
