"""What webhook senders send, and how they sign it."""
