"""Tells the operator of failures that have no pull request."""
