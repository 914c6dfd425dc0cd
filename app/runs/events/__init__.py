"""Steps that wait for an event."""
