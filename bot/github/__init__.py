"""Talks to GitHub's API: gets App tokens, reads a snapshot, and writes a plan."""
