"""The two-way sync between a public and an internal git repository."""
