tasks:
  - key: failed-build
    name: Explain failed builds
    dynamic_agent_id: demo
    prompt: Read this build's log, and name the commit and the test that broke it.
    trigger:
      type: event
      event_type: build.failed
      condition: branch == 'main'
      input_mappings:
        log: build.log_url
      required_inputs: [log]
    timeout_seconds: 600
    read_only: true
