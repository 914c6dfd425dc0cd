"""Deterministic Temporal code and its messages. It sees ids and states, never prompts or payloads."""
