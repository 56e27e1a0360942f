# workflows/moderation.yaml
name: moderation
description: Judges posts, and asks a person about the doubtful ones.
input: {type: object, required: [posts], properties: {posts: {type: array}}}   # JSON Schema, optional
model: anthropic:claude-sonnet-5-5    # default for its agents
concurrency: 8                        # subagents at once; the default
budget: {tokens: 200000, usd: 2}      # for the whole tree
delegation: {max_depth: 5, max_tasks: 1000}
allow: {folders: [policies], hosts: [example.org]}     # for the built-in read, glob, grep and fetch
agents:                               # those declared here belong to this team alone
  - name: classifier
    description: Judges one post.
    instructions: Apply the policy.   # literal text, never a template
    tools: [lookup_policy, "crm.*"]   # from activities/, or from an MCP server
    output: {type: object, properties: {allow: {type: boolean}}}   # JSON Schema; default: text
    max_retries: 2                    # so at most 3 attempts
    backoff: {initial: 1s, factor: 2, max: 1m}
    timeout: 90s                      # for one attempt; default 10m
    budget: {tokens: 5000}            # for each of its tasks
    max_turns: 20
    review:                           # or: always
      below: 0.7                      # a missing confidence counts as below
      when: ${{ output.allow and "medical" in input }}      # the task's own input; either condition opens it
      deadline: 4h
      otherwise: reject
  - name: lead
    delegates: [classifier, editor]   # the model may hand work to these
  - name: linter
    command: [ruff, check, --exit-zero, --output-format, json, .]
    effect: read
  - .claude/agents/editor.md          # a Claude Code agent file
  - collector                         # a Python subagent from activities/
mcp: {crm: {command: crm-mcp, env: {TOKEN: "${CRM_TOKEN}"}, approval: [delete_user]}}    # or url:
steps:
  - id: classify
    agent: classifier
    for_each: ${{ input.posts }}
    key: ${{ item.id }}               # the task's label; default: the index
    prompt: "Judge this post: ${{ item.text }}"
    on_failure: continue              # a failed or rejected item gives null; default: fail
  - id: summary
    agent: editor
    when: ${{ steps.classify | length > 0 }}
    prompt: "Summarise: ${{ tasks.classify }}"
  - id: mail
    tool: send_mail                   # a step may be one tool call, with no model
    input: {to: ops@example.org, body: "${{ steps.summary }}"}
output: ${{ steps.summary }}          # default: the last step's output
