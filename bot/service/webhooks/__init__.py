"""Stores webhook deliveries, and fetches those that never arrived."""
