"""Decides what the mirror shows on pull requests: pending exports, and internal test reports."""
