"""A changed definition, tried on a task's past runs: what was asked for, and what came of it."""
