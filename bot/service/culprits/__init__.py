"""Hunts the commit that turned a branch's job red, and tells of it."""
