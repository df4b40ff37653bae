"""Reverts, cherry-picks and rebases: the outbox items that move a branch."""
