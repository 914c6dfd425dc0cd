"""Tasks as code: applying and exporting manifests, which declare tasks and playbooks."""
