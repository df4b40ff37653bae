"""Creates the GitHub App and its first admin."""
