"""Test jobs: workspaces, runners and reports."""
