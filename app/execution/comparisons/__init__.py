"""Runs a changed definition on past runs, through a dispatcher that is given no way to have an effect."""
