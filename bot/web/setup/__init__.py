"""The pages that create the GitHub App and name its first admin."""
