"""Stores runs' logs, artifacts and caches."""
