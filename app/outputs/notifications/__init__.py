"""Telling people what an unattended task did."""
