"""Reads YAML into typed values, and puts each error at its line."""
