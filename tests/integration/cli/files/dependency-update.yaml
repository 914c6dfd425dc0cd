playbooks:
  - key: update-dependencies
    name: Update dependencies
    dynamic_agent_id: demo
    inputs:
      repository: {description: owner/name, required: true}
    steps:
      - name: survey
        read_only: true
        prompt: List the outdated dependencies of {{ inputs.repository }}, and say which are safe to update.
      - name: update
        approval:
          message: |
            Open a pull request for these?

            {{ steps.survey.result }}
          ttl_seconds: 86400
        prompt: |
          Open one pull request in {{ inputs.repository }} with the safe updates:

          {{ steps.survey.result }}
    fallback: report-failure

  - key: report-failure
    name: Report a failure
    dynamic_agent_id: demo
    steps:
      - name: report
        prompt: "Open an issue which says that the dependency update failed: {{ inputs.failureReason }}"

tasks:
  - key: weekly-update
    name: Weekly dependency update
    playbook: update-dependencies
    inputs:
      repository: example/shop
    trigger:
      type: cron
      schedule: 0 7 * * mon
      timezone: Europe/Berlin
