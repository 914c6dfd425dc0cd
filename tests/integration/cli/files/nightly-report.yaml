tasks:
  - key: nightly-report
    name: Nightly report
    dynamic_agent_id: demo  # `autonomous agents list` shows the others
    prompt: |
      Summarise the last 24 hours in the repository: what was merged, which issues were opened,
      and which builds failed. End with what needs a person's attention.
    inputs:
      repository: example/shop
    trigger:
      type: cron
      schedule: 0 2 * * *
      timezone: UTC
    read_only: true  # so an attempt that breaks off is safe to repeat
