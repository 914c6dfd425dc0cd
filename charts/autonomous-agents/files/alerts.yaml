# Prometheus alert rules. Load this file as it is, or have the chart make a PrometheusRule of it.
# docs/how-to/operations.md says what each alert means and what to do.
groups:
  - name: autonomous-agents
    rules:
      - alert: AutonomousNoLiveWorker
        expr: max(autonomous_live_workers) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No worker is taking runs. Deliveries are kept, but nothing runs.

      - alert: AutonomousUnobserved
        expr: absent(autonomous_live_workers)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No API replica reports on the service. The API or MongoDB is down, or cannot be scraped.

      - alert: AutonomousDispatchLate
        expr: max(autonomous_dispatch_age_seconds) > 30
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A run has been due for {{ $value | humanizeDuration }}, and has not started.

      - alert: AutonomousSchedulerLate
        expr: max(autonomous_scheduler_lag_seconds) > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Schedules are {{ $value | humanizeDuration }} late.

      - alert: AutonomousApprovalWaiting
        expr: max(autonomous_approval_age_seconds) > 900
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: An approval has been pending for {{ $value | humanizeDuration }}.

      - alert: AutonomousRunsNeedReview
        expr: max(autonomous_runs_needing_review) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Runs whose agent may or may not have acted: {{ $value }}. Resume or dismiss each."

      # A spent budget is left out: its owner chose that pause.
      - alert: AutonomousTaskStuck
        expr: max by (cause, task_id) (autonomous_stuck_task_info{cause!="budget"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The task {{ $labels.task_id }} is stuck: {{ $labels.cause }}."

      - alert: AutonomousDeliveriesRejected
        expr: sum by (outcome) (increase(autonomous_deliveries_total{outcome=~"unverified|rejected"}[30m])) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Deliveries keep being turned away as {{ $labels.outcome }}.

      - alert: AutonomousDeliveriesOverCapacity
        expr: sum(increase(autonomous_deliveries_total{outcome="over_capacity"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Deliveries were refused for want of room, and some senders never retry.

      # Shares, with no floor under the divisor, so that they are right at one run an hour too.
      - alert: AutonomousAgentCallsFailing
        expr: |
          sum(increase(autonomous_agent_calls_total{ending=~"unavailable|not_started|unknown|failed"}[30m]))
            / sum(increase(autonomous_agent_calls_total[30m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls to agents failed in the last half hour."

      - alert: AutonomousRunsFailing
        expr: |
          sum(increase(autonomous_runs_finished_total{state=~"failed|needs_review"}[1h]))
            / sum(increase(autonomous_runs_finished_total{state=~"success|failed|needs_review"}[1h])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the runs failed in the last hour."

      # Agents often get past a failed tool call, so a few are normal.
      - alert: AutonomousToolCallsFailing
        expr: |
          sum(increase(autonomous_tool_calls_total{outcome="failed"}[30m]))
            / sum(increase(autonomous_tool_calls_total[30m])) > 0.25
          and sum(increase(autonomous_tool_calls_total{outcome="failed"}[30m])) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the agents' tool calls failed in the last half hour."

      - alert: AutonomousMcpUnavailable
        expr: sum(increase(autonomous_agent_warnings_total[30m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: An agent warned that it ran without something, usually an MCP server or its credential.

      - alert: AutonomousReportsFailing
        expr: sum by (format) (increase(autonomous_reports_total{outcome="failed"}[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A report could not be rendered as {{ $labels.format }}.
