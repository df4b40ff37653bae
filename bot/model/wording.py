"""Phrases that were reworded after a release had written them to GitHub.

The bot rewrites a check or a status comment whenever its text differs from the plan's. Comparing texts in
their original wording keeps an upgrade from rewriting them on every open pull request.
"""

_ORIGINAL = {
    "Every gate has passed": "Every gate holds",
    "replaces it there once every gate has passed": "replaces it there once every gate holds",
    "The rules' condition for landing is met": "The rules' condition for landing holds",
}


def as_first_worded(text: str) -> str:
    """Put reworded phrases back as they were released. The result is for comparing, never for showing."""
    for present, original in _ORIGINAL.items():
        text = text.replace(present, original)
    return text
