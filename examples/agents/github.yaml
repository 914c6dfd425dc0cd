# The operator's agents file for pull-request-review.yaml, nightly-digest.yaml and ticket-triage.yaml.
tool_servers:
  github:
    url: https://api.githubcopilot.com/mcp/
    key_env: GITHUB_TOKEN
    acts_as: [review-bot]  # the token's login, so that what it writes starts no run
agents:
  maintainer:
    protocol: anthropic
    model: claude-sonnet-5-5
    key_env: ANTHROPIC_API_KEY
    allow: everyone
    tools:
      github:
        read: [pull_request_read, search_pull_requests, search_issues, get_file_contents]
        write: [add_issue_comment]
