"""How tasks and runs are doing, worked out when someone asks."""
