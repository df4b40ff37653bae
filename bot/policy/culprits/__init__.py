"""Finds the commit that turned a branch's job red. No I/O, no clock, no randomness."""
