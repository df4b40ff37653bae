"""Lists every way in which a gate can wait or fail, with whose turn it then is.

The stage, the status comment's advice, the dashboard and the stale clock all follow from a gate's cause.
"""

from enum import StrEnum
from typing import Literal, Self

Owner = Literal["author", "reviewer", "maintainer", "operator", "nobody"]
"""Who must act. `nobody` means that the wait ends by itself."""
Stage = Literal[
    "author", "review", "maintainer", "operator", "testing", "landing", "clear", "held", "draft",
    "stacked", "merged", "closed",
]  # fmt: skip
STAGE_OF: dict[Owner, Stage] = {
    "author": "author",
    "reviewer": "review",
    "maintainer": "maintainer",
    "operator": "operator",
    "nobody": "testing",
}


class Cause(StrEnum):
    """Why a gate has not passed: a stored name, the owner, the gate's state, and a stage if not the owner's.

    Each one has a row in `tests/policy/test_turns.py`.
    """

    owner: Owner
    state: Literal["waiting", "failed"]
    stage: Stage

    def __new__(
        cls,
        name: str,
        owner: Owner = "nobody",
        state: Literal["waiting", "failed"] = "waiting",
        stage: Stage | None = None,
    ) -> Self:
        cause = str.__new__(cls, name)
        cause._value_ = name
        cause.owner, cause.state, cause.stage = owner, state, stage or STAGE_OF[owner]
        return cause

    # The pull request itself
    DRAFT = "draft", "author", "waiting", "draft"
    HELD_BY_AUTHOR = "held_by_author", "author", "waiting", "held"
    HELD = "held", "maintainer", "waiting", "held"
    CONFLICT = "conflict", "author", "failed"
    AWAITING_RESPONSE = "awaiting_response", "author", "waiting"
    MANY_COMMITS = "many_commits", "author", "failed"
    CONDITION_UNMET = "condition_unmet", "maintainer", "waiting"
    FACTS_UNKNOWN = "facts_unknown", "nobody", "waiting"
    RULES_BROKEN = "rules_broken", "maintainer", "failed"
    PROPOSAL_BROKEN = "proposal_broken", "author", "failed"
    FOREIGN_EXPORT = "foreign_export", "maintainer", "failed"

    # Review
    NEEDS_APPROVAL = "needs_approval", "reviewer", "waiting"
    CHANGES_REQUESTED = "changes_requested", "author", "failed"
    CHANGES_ANSWERED = "changes_answered", "reviewer", "failed"
    NEEDS_CODE_OWNER = "needs_code_owner", "reviewer", "waiting"
    NO_CODE_OWNER = "no_code_owner", "maintainer", "waiting"
    NEEDS_GO_AHEAD = "needs_go_ahead", "maintainer", "waiting"

    # The contributor agreement
    CLA_UNSIGNED = "cla_unsigned", "author", "failed"
    CLA_NEEDS_EXEMPTION = "cla_needs_exemption", "maintainer", "failed"
    CLA_COMPANY_LAPSED = "cla_company_lapsed", "operator", "failed"
    CLA_NOT_SET_UP = "cla_not_set_up", "operator", "failed"

    # Jobs
    JOB_NEEDS_GRANT = "job_needs_grant", "maintainer", "waiting"
    JOB_OF_DRAFT = "job_of_draft", "author", "waiting", "draft"
    JOB_NEEDS_JOBS = "job_needs_jobs", "nobody", "waiting"
    JOB_UNDER_WAY = "job_under_way", "nobody", "waiting"
    JOB_PAUSED = "job_paused", "operator", "waiting"
    JOB_FAILED = "job_failed", "author", "failed"
    JOB_FAILS_ON_BASE = "job_fails_on_base", "maintainer", "failed"
    JOB_MACHINE_FAILED = "job_machine_failed", "operator", "failed"
    JOB_NOT_PROVIDED_FOR = "job_not_provided_for", "operator", "failed"
    JOB_MISCONFIGURED = "job_misconfigured", "maintainer", "failed"
    JOB_DOES_NOT_MERGE = "job_does_not_merge", "author", "failed"
    JOB_CANCELLED_BY_AUTHOR = "job_cancelled_by_author", "author", "failed"
    JOB_CANCELLED = "job_cancelled", "maintainer", "failed"

    # Other systems' checks
    CHECK_UNDER_WAY = "check_under_way", "nobody", "waiting"
    CHECK_FAILED = "check_failed", "author", "failed"
    CHECK_NOT_RUN = "check_not_run", "maintainer", "failed"

    # A stacked pull request
    PARENT_OPEN = "parent_open", "nobody", "waiting", "stacked"
    PARENT_GONE = "parent_gone", "author", "failed"

    # The merge queue
    QUEUE_BASE_RED = "queue_base_red", "maintainer", "waiting"
    QUEUE_OUTSIDE_TROUBLE = "queue_outside_trouble", "maintainer", "waiting"
    QUEUE_JOB_NOT_PROVIDED_FOR = "queue_job_not_provided_for", "operator", "waiting"
    QUEUE_JOB_MISCONFIGURED = "queue_job_misconfigured", "maintainer", "waiting"
    QUEUE_STALLED = "queue_stalled", "operator", "waiting"

    # Landing
    LANDING_UNDER_WAY = "landing_under_way", "nobody", "waiting", "landing"
    LANDING_IN_REVIEW = "landing_in_review", "maintainer", "waiting", "landing"
    LANDING_BLOCKED = "landing_blocked", "maintainer", "waiting"
    LANDING_DELAYED = "landing_delayed", "operator", "waiting"
    LANDING_NEEDS_REBASE = "landing_needs_rebase", "author", "failed"
    LANDING_REFUSED = "landing_refused", "author", "failed"
    LANDING_FAILED = "landing_failed", "maintainer", "failed"
    LANDING_NOT_SET_UP = "landing_not_set_up", "operator", "failed"
