# The operator's agents file for alert-triage.yaml.
tool_servers:
  kubernetes:
    command: [npx, --yes, mcp-server-kubernetes@4.1.7]
    env: [KUBECONFIG]
  slack:
    command: [npx, --yes, "@zencoderai/slack-mcp-server@0.0.1"]
    env: [SLACK_BOT_TOKEN, SLACK_TEAM_ID]
agents:
  responder:
    protocol: anthropic
    model: claude-sonnet-5-5
    key_env: ANTHROPIC_API_KEY
    allow: everyone
    tools:
      kubernetes:
        read: [kubectl_get, kubectl_describe, kubectl_logs]
        ask: [kubectl_rollout]
      slack:
        write: [slack_post_message]
