# yaml-language-server: $schema=../docs/tasks.schema.json
#
# Explains a failed build of the main branch, when a CloudEvent of type build.failed says there is one.
# To try it (`api` comes from the line that `autonomous dev` prints):
#   autonomous apply -f examples/failed-build.yaml
#   api /events -H 'ce-specversion: 1.0' -H 'ce-id: 1' -H 'ce-source: /ci' -H 'ce-type: build.failed' \
#     -d '{"branch": "main", "build": {"log_url": "https://ci.example.com/1"}}'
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
