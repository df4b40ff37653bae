"""Reads a pull request or a branch, decides, stores the result and writes the difference."""
