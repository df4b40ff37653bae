"""Backs up, restores and moves the database."""
