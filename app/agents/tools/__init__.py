"""The tools that an agent is granted, and the MCP servers that have them."""
