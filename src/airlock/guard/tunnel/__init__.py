"""Connections that are carried unread."""
