"""Tasks and playbooks: what should run."""
