"""A module for each resource: the models that exist only as its requests and replies, and then its routes."""
