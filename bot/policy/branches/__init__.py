"""Decides the runs on branches and tags, and those that are started by hand."""
