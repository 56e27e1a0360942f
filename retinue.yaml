# What all teams of this project share. Every setting is optional.

models:
  local: {concurrent: 1}  # it answers one call at a time, and waiting here does not use up a task's timeout
  # anthropic:claude-sonnet-5-5: {concurrent: 20, requests_per_minute: 500, tokens_per_minute: 400000}
  # vllm:in-house:
  #   base_url: http://localhost:8000/v1
  #   api_key_env: IN_HOUSE_KEY
  #   usd_per_million: {input: 0.2, output: 0.8}

trust_imports: false  # an imported run starts the commands and MCP servers of its file only with --trust

# mask: {patterns: ['EMP-\d{6}'], fields: [salary], before_model: false}
# archive: {to: s3://my-bucket/runs, older_than: 30d}
# notifications:
#   ops:
#     apprise: ${SLACK_URL}
# max_open_runs: 10000
