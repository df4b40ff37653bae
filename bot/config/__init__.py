"""Reads the rule, server and mirror files, and the environment, into typed settings."""
