"""Sockets and TLS, and the only way in which Guard connects to anything."""
