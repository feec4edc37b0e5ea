"""Parsers of what a guest sends: first bytes, MCP, GraphQL and git. No I/O."""
