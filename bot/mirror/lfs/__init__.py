"""Carries Git LFS objects between the two sides. Neither side needs the `git-lfs` program."""
