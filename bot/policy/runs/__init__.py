"""Decides which jobs run on a pull request, when each run starts, and what its result means."""
