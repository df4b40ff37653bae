"""Pullwright: a GitHub App that carries a pull request from opened to landed."""
