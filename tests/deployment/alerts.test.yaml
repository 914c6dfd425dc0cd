# For `promtool test rules`. `ALERTS` is asked for all that fire, so each case also shows that no other alert does.
rule_files: [../../charts/autonomous-agents/files/alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a healthy service, at its thresholds and with a few failures
    interval: 1m
    input_series:
      - &live {series: autonomous_live_workers, values: 2x120}
      - {series: autonomous_dispatch_age_seconds, values: 30x120}
      - {series: autonomous_scheduler_lag_seconds, values: 60x120}
      - {series: autonomous_approval_age_seconds, values: 900x120}
      - {series: autonomous_runs_needing_review, values: 0x120}
      - {series: 'autonomous_deliveries_total{outcome="filtered"}', values: 0+100x120}
      - {series: 'autonomous_deliveries_total{outcome="unverified"}', values: 0x40 2x80}
      - {series: 'autonomous_runs_finished_total{state="success"}', values: 0+20x120}
      - {series: 'autonomous_runs_finished_total{state="failed"}', values: 0+1x120}
      - {series: 'autonomous_agent_calls_total{ending="done"}', values: 0+20x120}
      - {series: 'autonomous_agent_calls_total{ending="failed"}', values: 0+1x120}
      - {series: 'autonomous_tool_calls_total{outcome="failed"}', values: 0x40 2x80}
      - {series: 'autonomous_reports_total{format="pdf", outcome="rendered"}', values: 0+1x120}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 60m, exp_samples: []}

  - name: an idle service
    interval: 1m
    input_series:
      - *live
      - {series: 'autonomous_runs_finished_total{state="failed"}', values: 7x120}
      - {series: 'autonomous_agent_calls_total{ending="failed"}', values: 7x120}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 60m, exp_samples: []}

  - name: the workers go, and then the API
    interval: 1m
    input_series:
      - {series: 'autonomous_live_workers{pod="a"}', values: 2x4 0x10 stale}
      - {series: 'autonomous_live_workers{pod="b"}', values: 2x4 0x10 stale}
    promql_expr_test:
      - {expr: &firing 'count by (alertname) (ALERTS{alertstate="firing"})', eval_time: 6m, exp_samples: []}
      - {expr: *firing, eval_time: 8m, exp_samples: [{labels: '{alertname="AutonomousNoLiveWorker"}', value: 1}]}
      - {expr: *firing, eval_time: 25m, exp_samples: [{labels: '{alertname="AutonomousUnobserved"}', value: 1}]}

  - name: things wait too long
    interval: 1m
    input_series:
      - *live
      - {series: autonomous_dispatch_age_seconds, values: 31x20}
      - {series: autonomous_scheduler_lag_seconds, values: 61x20}
      - {series: autonomous_approval_age_seconds, values: 901x20}
      - {series: autonomous_runs_needing_review, values: 1x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="AutonomousApprovalWaiting"}', value: 1}
          - {labels: '{alertname="AutonomousRunsNeedReview"}', value: 1}
    alert_rule_test:
      - alertname: AutonomousDispatchLate
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "A run has been due for 31s, and has not started."}
      - alertname: AutonomousSchedulerLate
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: Schedules are 1m 1s late.}

  - name: one of two runs in an hour fails, among many that are skipped
    interval: 1m
    input_series:
      - *live
      - {series: 'autonomous_runs_finished_total{state="success"}', values: 3x20 4x100}
      - {series: 'autonomous_runs_finished_total{state="failed"}', values: 3x30 4x90}
      - {series: 'autonomous_runs_finished_total{state="skipped"}', values: 0+10x120}
    alert_rule_test:
      - alertname: AutonomousRunsFailing
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: 50% of the runs failed in the last hour.}
      - {alertname: AutonomousRunsFailing, eval_time: 100m, exp_alerts: []}

  - name: one task is paused for failures, and another by its budget
    interval: 1m
    input_series:
      - *live
      - {series: 'autonomous_stuck_task_info{cause="failures", task_id="nightly"}', values: 1x10}
      - {series: 'autonomous_stuck_task_info{cause="budget", task_id="thrifty"}', values: 1x10}
    alert_rule_test:
      - alertname: AutonomousTaskStuck
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, cause: failures, task_id: nightly}
            exp_annotations: {summary: "The task nightly is stuck: failures."}

  - name: senders, agents, tools and reports fail
    interval: 1m
    input_series:
      - *live
      - {series: 'autonomous_deliveries_total{outcome="unverified"}', values: 0+1x30}
      - {series: 'autonomous_deliveries_total{outcome="rejected"}', values: 0+1x30}
      - {series: 'autonomous_deliveries_total{outcome="over_capacity"}', values: 0x20 1x10}
      - {series: 'autonomous_agent_calls_total{ending="unavailable"}', values: 0+1x30}
      - {series: 'autonomous_agent_calls_total{ending="done"}', values: 0+1x30}
      - {series: 'autonomous_tool_calls_total{outcome="failed"}', values: 0+1x30}
      - {series: 'autonomous_tool_calls_total{outcome="succeeded"}', values: 0+2x30}
      - {series: autonomous_agent_warnings_total, values: 0x5 1x25}
      - {series: 'autonomous_reports_total{format="pdf", outcome="failed"}', values: 0x20 1x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="AutonomousDeliveriesRejected"}', value: 2}
          - {labels: '{alertname="AutonomousDeliveriesOverCapacity"}', value: 1}
          - {labels: '{alertname="AutonomousAgentCallsFailing"}', value: 1}
          - {labels: '{alertname="AutonomousToolCallsFailing"}', value: 1}
          - {labels: '{alertname="AutonomousMcpUnavailable"}', value: 1}
          - {labels: '{alertname="AutonomousReportsFailing"}', value: 1}
