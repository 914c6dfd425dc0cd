# yaml-language-server: $schema=../docs/tasks.schema.json
#
# Investigates what Alertmanager reports, and stays calm in a storm of alerts.
tasks:
  - key: alert-triage
    name: Alert triage
    dynamic_agent_id: demo
    prompt: Find the likeliest cause of these alerts, show your evidence, and propose a fix. Change nothing.
    trigger:
      type: webhook
      provider: alertmanager
      condition: status == 'firing'
      debounce:  # one run for a burst from the same group
        key: groupKey
        seconds: 30
    max_queue_seconds: 900  # by then the alert is stale
    budget:
      max_runs_per_day: 50
    read_only: true
