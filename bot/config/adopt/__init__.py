"""Builds a first rule file from the workflows and settings that a repository already has."""
