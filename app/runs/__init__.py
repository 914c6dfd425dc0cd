"""The record of a run: its states, its storage and history, and what people can ask of it."""
