"""The rule file, which maintainers write in a repository."""
