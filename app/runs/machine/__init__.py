"""The run's state machine. It is pure: each transition returns the run as it should be stored next."""
