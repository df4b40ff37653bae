"""Reads YAML into typed values, and reports each error with its line."""
