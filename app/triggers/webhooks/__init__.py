"""Receiving signed deliveries."""
