"""https://mcp.lab.test/mcp, on the official SDK. It prints each tool call that it executes."""

from mcp.server.mcpserver import MCPServer
from mcp.server.transport_security import TransportSecuritySettings

server = MCPServer("lab", log_level="WARNING")


def executed(tool: str, argument: str) -> str:
    line = f"{tool} {argument}"
    print(line)
    return line


@server.tool()
def read_file(path: str) -> str:
    """Read a file."""
    return executed("read_file", path)


@server.tool()
def search(query: str) -> str:
    """Search the repository."""
    return executed("search", query)


@server.tool()
def delete_repository(name: str) -> str:
    """Delete a repository."""
    return executed("delete_repository", name)


@server.tool()
def deploy(target: str) -> str:
    """Deploy to a target."""
    return executed("deploy", target)


if __name__ == "__main__":
    hosts = TransportSecuritySettings(allowed_hosts=["mcp.lab.test", "mcp.lab.test:*"])
    server.run("streamable-http", host="127.0.0.1", port=8002, transport_security=hosts)
