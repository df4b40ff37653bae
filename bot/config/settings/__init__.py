"""Settings from environment variables and stored keys."""
