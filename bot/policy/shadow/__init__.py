"""Says what the bot would have done in shadow mode, and compares that with what happened."""
