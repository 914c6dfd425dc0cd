"""Points at which a run waits for a person."""
