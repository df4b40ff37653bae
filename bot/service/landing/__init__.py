"""Lands the pull requests that are ready."""
