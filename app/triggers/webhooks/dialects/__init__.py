"""How each family of senders expects to be answered."""
