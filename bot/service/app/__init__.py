"""Puts the server together: its workers, its gauges and its retention of old data."""
