"""Runs a job on the server itself, or in an outside system."""
