"""Shadow mode: records what the bot would do, and takes a repository live."""
