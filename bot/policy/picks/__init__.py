"""Decides reverts, cherry-picks and rebases: the commits that the bot makes on request."""
