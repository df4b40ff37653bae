"""Decides whether a pull request lands, and what follows when it cannot yet or already has."""
