"""Agents that speak A2A 1.0 or 0.3 over JSON-RPC."""
