"""Follow-ups that arrive as replies in Webex threads."""
