"""Editing a task, and what follows from an edit."""
