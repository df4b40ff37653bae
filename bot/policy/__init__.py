"""Decides what should happen to a pull request: turns a snapshot and the rules into a plan, with no I/O."""
