"""Translates a Copybara configuration into a mirror file."""
