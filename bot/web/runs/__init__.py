"""The routes of runs: results for people, and input and output for pods."""
