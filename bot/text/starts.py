"""Why a start by hand made no runs. These are plain text for a terminal or a page, and are not escaped."""

import re

NOT_LIVE = "jobs have not been live all the time since it was asked for; start it again"
RULES_BROKEN = "the default branch's rule file has errors, and nothing runs until it is mended"
NO_RIGHT = "only those who may comment `/test` can start a job"
RESTORED = "the database was restored from a backup, so it may have run already"


def no_such_ref(typed: str) -> str:
    hint = "; a commit needs its full id" if re.fullmatch("[0-9a-fA-F]{4,39}", typed) else ""
    return f"the repository has no branch, tag or commit called `{typed}`{hint}"


def ambiguous(typed: str) -> str:
    return f"`{typed}` is both a branch and a tag; write `refs/heads/{typed}` or `refs/tags/{typed}`"
