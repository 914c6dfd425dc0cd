"""CAIPE's Dynamic Agents."""
