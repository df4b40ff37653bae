"""Keeps each green check backed by a plan, and withdraws those that are not."""
