"""Sockets, TLS, DNS and HTTP. This code runs the checks and obeys them, and decides nothing."""
