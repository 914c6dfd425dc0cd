"""Playbooks: versioned lists of steps."""
