"""Finds commands in what people write, judges their acts, and runs each command's handler."""
