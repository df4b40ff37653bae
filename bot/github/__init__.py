"""GitHub's API: App tokens, reading a snapshot, writing a plan."""
