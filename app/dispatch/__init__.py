"""A worker's side of a run: its turn, its slot and lease, the call to the agent, and what follows."""
