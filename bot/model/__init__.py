"""Frozen values that cross the borders between folders."""
