"""The agents that the operator names in `AGENTS_FILE`."""
