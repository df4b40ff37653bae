"""Tells which names git allows for a branch or a tag."""

import re

# What `git check-ref-format` refuses, and a leading hyphen, which a command would take for an option.
_BAD_REF = re.compile(r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|^[-/.]|/\.|[/.]$|\.lock(/|$)|^$")


def is_ref_name(name: str) -> bool:
    return not _BAD_REF.search(name)
