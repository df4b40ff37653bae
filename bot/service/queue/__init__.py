"""Runs the merge queue of each base branch, so that what lands is what was tested."""
