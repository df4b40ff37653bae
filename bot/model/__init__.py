"""Defines the frozen values that the packages hand to each other."""
