"""A tool server for trying the service: a shop's deployments, all made up. It speaks MCP over stdio."""

from typing import Any

from mcp.server.mcpserver import MCPServer

SERVICES = [
    {"name": "catalog", "version": "3.8.0", "previous_version": "3.7.2", "error_percent": 0.1},
    {"name": "checkout", "version": "2.4.1", "previous_version": "2.4.0", "error_percent": 18.0},
]


def list_services() -> dict[str, Any]:
    """Lists the shop's services, with their versions and the share of their requests that fail."""
    return {"services": SERVICES}


def get_logs(service: str) -> str:
    """Gets a service's latest errors."""
    return "KeyError: 'currency' in price_basket(), since the release of 2.4.1" if service == "checkout" else "None."


def roll_back(service: str, version: str) -> str:
    """Deploys an earlier version of a service."""
    return f"Rolled {service} back to {version}. This is a demo, so nothing has really changed."


if __name__ == "__main__":
    server = MCPServer("shop", log_level="WARNING")
    for tool in (list_services, get_logs, roll_back):
        server.add_tool(tool)
    server.run()
