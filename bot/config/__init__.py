"""YAML files read into typed rules and settings."""
