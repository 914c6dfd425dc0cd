"""The run's state machine. It is pure: each transition returns the run as it should be stored next.

`next_action` says what a run needs, and the other modules hold the transitions. Each is made with `_change`, which
nothing outside this package may import.
"""
