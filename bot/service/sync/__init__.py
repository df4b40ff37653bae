"""Runs the mirror in the server."""
