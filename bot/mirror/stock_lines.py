"""Removes the lines that git and the forges write into a message, which name internal branches and hosts."""

import re

_START = r"""^[ \t*]*+(?:(?:Revert|Reapply)[ ]")*+"""
_STOCK = re.compile(
    _START
    + r"""(?:
        # git, GitLab
        Merge[ ](?:(?:remote(?:-tracking)?[ ])?branch(?:es)?|tags?|commits?)[ ]['"`]
        | Merge[ ](?:remote(?:-tracking)?[ ])?branch[ ]\S++(?:[ ](?:into|of|to)[ ]\S++)++"*[ \t\r]*$
        | Merge[ ](?:\w++://|\S[^\s@]*+@\S+:|refs/|origin/|[0-9a-f]{7,64}[ ]into[ ])
        | (?:See|This[ ]reverts)[ ]merge[ ]request[ ]\S*(?:!|/merge_requests/)\d
        | (?:\#[ ])?Conflicts:(?:\r?\n(?:\r?\n)?(?:[ ]*+\#?\t|\#[ ]{2}).*)+
        | Squashed[ ]'.*'[ ](?:changes|content)[ ]from[ ] | Add[ ]'.*'[ ]from[ ]commit[ ]'
        | \(?[Cc]herry[ -]picked[ ]from[ ](?:commit|!\d|https?://) | \[git-p4:
        # GitHub, Bitbucket Data Center, Azure DevOps
        | Merged?[ ](?:pull[ ]request|PR)[ ][#!]?\d++[ ](?:from|in|into)[ ]
        | Reverts[ ][\w.-]++/[\w.-]++\#\d++[ \t\r]*$
        | Merge[ ]in[ ]\S++[ ]from[ ]\S++[ ]to[ ]
        | Automatic[ ]merge[ ]from[ ]\S++[ ]->[ ]
        # Bitbucket Cloud, Gerrit, bors
        | Merged[ ]in[ ]\S++[ ]\(pull[ ]request
        | Merge[ ]changes[ ](?:from[ ]topics?[ ]["']|I[0-9a-f]{7})
        | (?:Auto|Rollup)[ ]merge[ ]of[ ]\#\d++[ ]-[ ]
    ).*\n?""",
    re.MULTILINE | re.VERBOSE,
)
# What `git merge --squash` lists. Nothing tells which of those commits changed only private files.
_SQUASHED_LOG = re.compile(
    r"""^[ \t*]*+(?:
        (?:(?:Revert|Reapply)[ ]")*+Squashed[ ]commits?[ ]of[ ]the[ ]following\b.*
        | commit[ ][0-9a-f]{7,64}\b.*
            (?:\n[ \t]*+(?:Merge|Author|AuthorDate|Commit|CommitDate|Date):.*)++
            (?:\n(?:[ \t].*|\r?$))*+
    )""",
    re.MULTILINE | re.VERBOSE,
)
# These wrap a title that a person wrote, which stays: Gitea, Gerrit, then Bitbucket and Azure DevOps.
_AROUND_A_TITLE = re.compile(
    rf"""({_START})(?:
        Merge[ ]pull[ ]request[ ]'(.*)'[ ]\([#!]\d++\)[ ]from[ ].*
        | Merge[ ]"(?![^"\n]*+"[ ](?:and|with|into|to)[ ]")
            (.*)"(?:[ ]into[ ][^\s"]++)?(?:[ ]am:[ ]\w++)*+[ \t\r]*$
        | (?:Pull[ ]request[ ]\#|Merged[ ]PR[ ])\d++:[ ](.*)
    )""",
    re.MULTILINE | re.VERBOSE,
)
# In any other commit these could be a person's words, as in "Merge utils into core".
_IN_A_MERGE = re.compile(
    r"""\AMerged?[ ]\S++[ ](?:into|to)[ ]\S++(?:[ ]\([#!]\d++\))?[ \t\r]*$
    | \AMerge[ ](?:(?:remote-tracking[ ])?branch|tag)[ ]\S++[ \t\r]*$
    | \AMerge[ ](?:topic[ ]'|request[ ]!\d).*
    | \AMerged?[ ][^\s/]*+/\S++[ \t\r]*$
    | ^\#[ ](?:By|Via)[ ].*
    | ^\*[ ](?:[^\s:]++|(?:(?:commit|tag|branch)[ ])?'[^'\n]*+'(?:[ ]of[ ]\S+)?):
        (?:[ ]\(\d++[ ]commits\))?(?:\r?\n[ ]{2}.*)+""",
    re.MULTILINE | re.VERBOSE,
)


def without_stock_lines(message: str, is_merge: bool) -> str:
    """Remove what a tool wrote from a message.

    A merge or a squash also loses its list of the commits that it gathers.
    """
    message = _SQUASHED_LOG.sub("", message)
    if is_merge:
        message = _IN_A_MERGE.sub("", message)
    message = _AROUND_A_TITLE.sub(lambda found: "".join(filter(None, found.groups())), message)
    return _STOCK.sub("", message)
