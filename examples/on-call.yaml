# yaml-language-server: $schema=../docs/tasks.schema.json
#
# An agent reads logs with its tools, and asks before it rolls a service back. With `autonomous dev`:
#   autonomous apply -f examples/on-call.yaml
#   autonomous tasks run on-call --follow
# Then approve the rollback in the console's Inbox, or with `autonomous approvals`.
tasks:
  - key: on-call
    name: On call
    agent: demo-tools  # `autonomous agents tools demo-tools` shows what it may do
    prompt: Find the service that fails most, and read its logs. If a release is at fault, roll it back.
    trigger: {type: manual}
