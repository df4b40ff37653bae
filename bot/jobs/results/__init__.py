"""Reads what a job sends back, and judges it."""
