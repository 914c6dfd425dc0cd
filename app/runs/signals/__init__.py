"""Telling a task's workflow of its runs."""
