"""The rule file's schema. `bot.config.rules.inheritance` loads a file into it."""

import re
from datetime import timedelta
from functools import cached_property
from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    PrivateAttr,
    field_validator,
)

from bot.config.loader.document import Node, Steps
from bot.config.loader.fields import (
    BranchPattern,
    CheckName,
    Duration,
    LabelName,
    Login,
    Many,
    PathList,
    Team,
    Trimmed,
    Version,
)
from bot.config.loader.validation import Section, did_you_mean
from bot.config.rules.cla import ClaRules
from bot.config.rules.commands import COMMANDS
from bot.config.rules.conditions import Condition
from bot.config.rules.culprits import CulpritRules
from bot.config.rules.job_checks import expand
from bot.config.rules.jobs import JobRule
from bot.config.rules.quarantine import QuarantinedTest, QuarantineRule
from bot.config.rules.queue import OutsideChecks, QueueRules
from bot.model.problems import Place

RULE_FILE = ".github/pullwright.yaml"
RULES_CHECK = "pullwright/rules"
IMPORT_CHECK = "import/pullwright"
FEEDBACK_CHECK = "feedback/pullwright"
_TWINS = {"lgtm": "approve", "approve": "lgtm", "test": "ok-to-test", "ok-to-test": "test"}
_LONG_LIVED = ("main", "master", "develop", "dev", "next", "staging", "stable", "release*")
_ROLES = ("anyone", "author", "triage", "write", "maintain", "admin")


def _who(entry: str) -> str:
    entry = entry.removeprefix("@").lower()
    if entry not in _ROLES and not re.fullmatch(r"[\w-]+/[\w-][\w.-]*", entry, re.ASCII):
        raise ValueError(
            f"`{entry}` is neither a role nor an organisation/team; {did_you_mean(entry, _ROLES)}"
        )
    return entry


def _color(color: str) -> str:
    if not re.fullmatch("#?[0-9a-fA-F]{6}", color):
        raise ValueError(f"`{color}` is not a colour; give six hexadecimal digits, such as 0e8a16")
    return color.removeprefix("#").lower()


class SizeRules(Section):
    labels: dict[LabelName, NonNegativeInt] = Field(default_factory=dict)
    """Each label, with the fewest changed lines that get it. Replaces the inherited set; `{}` is none."""
    exclude: PathList = ()
    """Files that do not count. Those marked `linguist-generated` on the base branch never do."""

    @field_validator("labels")
    @classmethod
    def _one_label_for_every_size(cls, labels: dict[str, int]) -> dict[str, int]:
        if len(set(labels.values())) < len(labels):
            raise ValueError("two labels start at the same size; give each its own lower bound")
        return labels


class LabelRule(Section):
    when: Condition | None = None
    """Add the label while this is true, and remove it when it is not."""
    keep: bool = False
    """Never take the label off, so that people can also add it by hand."""
    remove_when: Condition | None = None
    """For a label that people add: remove it when this is true."""
    awaits_author: bool = False
    """For a label that people add: it makes it the author's turn, and their reply or push takes it off."""
    color: Annotated[str, AfterValidator(_color)] | None = None
    """Six hexadecimal digits, used if the bot has to create the label."""
    description: str | None = Field(None, max_length=100)
    """Used if the bot has to create the label."""


class PeopleRule(Section):
    when: Condition = Condition()
    """The rule acts once, the first time that this is true of a pull request that is not a draft."""
    users: Many[Login] = ()
    """Whom to choose from. Those with the fewest open pull requests come first, and never the author."""
    count: int = Field(1, ge=1, le=10)
    """How many of them."""


class ReviewerRule(PeopleRule):
    teams: Many[Team] = ()
    """Teams to request as well."""


class CommentRule(Section):
    when: Condition = Condition()
    """The comment is posted once, the first time that this is true."""
    text: str = Field(min_length=1, max_length=20_000)
    """Markdown. `{author}` mentions the author."""


class TrustRules(Section):
    teams: Many[Team] = ()
    """Their pull requests are tested without a grant, like those of anyone with write access."""
    forks: Many[Login] = ()
    """Organisations whose forks a trusted author may open pull requests from, and stay trusted."""
    apps: dict[Login, Many[Literal["test", "approve", "land"]]] = Field(default_factory=dict)
    """Other Apps, as `name[bot]`, and what each may grant."""
    settle: Duration = timedelta(minutes=2)
    """An approval or command this soon after a push grants nothing, unless it names the commit."""
    force_run_label: LabelName = "kokoro:force-run"
    """Adding this label is the same as `/test`."""
    run_label: LabelName = "kokoro:run"
    """Adding this label is the same as `/ok-to-test`."""
    needs_grant_label: LabelName | None = None
    """The label to show while jobs wait for permission to test the commit."""
    keep_approvals: bool = False
    """An approval outlasts the author's own pushes, if the author has write access."""
    test_on_approval: bool = False
    """An approval also lets that commit be tested."""


class ReviewRules(Section):
    approvals: int = Field(0, ge=0, le=20)
    """How many people with the right to `/approve` must approve."""
    code_owners: bool = False
    """Every changed file that has owners in CODEOWNERS needs the approval of one."""
    request_owners: bool = False
    """Request reviews from enough owners to cover the change, preferring the least busy."""
    awaiting_label: LabelName | None = None
    """The label to show while the pull request waits for a reviewer."""
    hold_label: LabelName | None = None
    """The label that shows a hold. Adding it is a `/hold`, whoever does; removing it is an `/unhold`."""
    conflict_label: LabelName | None = None
    """The label to show while the pull request conflicts with its base, such as `needs-rebase`."""


class LandRules(Section):
    via: Literal["none", "mirror", "merge", "squash", "rebase"] = "none"
    """How a ready pull request lands. With `none` the bot only reports."""
    label: LabelName | None = None
    """The ready label. Adding it by hand approves the commit, lets it be tested and asks for it to land."""
    auto: bool = True
    """Land on approval. If false, someone must add the ready label or say `/merge`."""
    when: Condition | None = None
    """A further condition for landing."""
    long_lived_branches: Many[BranchPattern] = _LONG_LIVED
    """Branches on which pull requests land even while another is open from them, as do protected ones."""
    one_commit: bool = False
    """The pull request must be a single commit."""
    one_commit_unless: LabelName | None = None
    """A label that waives `one_commit`."""
    checks: OutsideChecks = ()
    """Outside checks that must pass, each a name or a `name` and an `app`."""
    check: CheckName | None = None
    """The name of a check that passes only when every gate has passed. Require it in the branch's rules."""
    backport_label_prefix: str | None = Field("backport-to:", min_length=1, max_length=49)
    """Adding a label made of this and a branch's name is a `/cherry-pick` to that branch."""
    queue: QueueRules = QueueRules()
    """The merge queue, which is on wherever the bot lands."""


class StaleRules(Section):
    after: Duration | None = None
    """Remind and label after this long of the author's turn with no act by a person. Off unless set."""
    close_after: Duration | None = None
    """Close this long after the reminder, unless something has happened."""
    when: Condition = Condition()
    """Which pull requests can go stale. One that is on hold, or not the author's turn, never does."""
    label: LabelName = "stale"
    """The label for a stale pull request."""
    text: str | None = Field(None, min_length=1, max_length=20_000)
    """The reminder, in Markdown. `{author}` mentions the author. A warning of `close_after` is added."""


class BoardRules(Section):
    project: PositiveInt | None = None
    """The number of a Projects board of the repository's organisation. Off unless set."""
    field: Trimmed = "Status"
    """The single-select field whose options are the columns."""
    columns: dict[Literal["draft", "review", "changes", "approved", "ready", "merged", "closed"], Trimmed] = (
        Field(default_factory=dict)
    )
    """The column for each state: `draft`, `review`, `changes`, `approved`, `ready`, `merged` or `closed`.
    In a state with no column, the card stays where it is."""


class Rules(Section):
    """Pullwright's rule file."""

    version: Version
    """Always 1."""
    extends: str | None = None
    """A preset (`default`, `tensorflow`, `jax`, `prow`), or `owner/repo:path`."""
    size: SizeRules = SizeRules()
    """The size label."""
    labels: dict[LabelName, LabelRule] = Field(default_factory=dict, max_length=500)
    """Up to 500 labels by name, with their conditions and colours."""
    assign: dict[str, PeopleRule] = Field(default_factory=dict)
    """Named rules that choose assignees."""
    reviewers: dict[str, ReviewerRule] = Field(default_factory=dict)
    """Named rules that request reviews."""
    comments: dict[str, CommentRule] = Field(default_factory=dict)
    """Named one-time comments."""
    cla: ClaRules = ClaRules()
    """The contributor agreement."""
    trust: TrustRules = TrustRules()
    """Whose code is tested, and when an approval or command counts."""
    review: ReviewRules = ReviewRules()
    """Approvals and holds."""
    commands: dict[str, Many[Annotated[str, AfterValidator(_who)]]] = Field(default_factory=dict)
    """Who may use each command: `anyone`, `author`, a role or higher, or a team. `[]` turns it off."""
    jobs: dict[str, JobRule] = Field(default_factory=dict)
    """Test jobs by name."""
    quarantine: dict[QuarantinedTest, QuarantineRule] = Field(default_factory=dict, max_length=500)
    """Up to 500 tests by name, which still run but fail no check until a date."""
    land: LandRules = LandRules()
    """When and how a pull request lands."""
    culprits: CulpritRules = CulpritRules()
    """The search for the commit that turns a branch red."""
    stale: StaleRules = StaleRules()
    """Reminders and closing."""
    board: BoardRules = BoardRules()
    """A Projects board that follows the state."""

    _root: Node | None = PrivateAttr(None)

    def located(self, root: Node) -> "Rules":
        """Attach the parsed YAML, so that `place` and `node` can find where each rule was written."""
        self._root = root
        self._places.clear()
        return self

    def place(self, *steps: str | int) -> Place | None:
        """Return the file and line at which a rule is written."""
        if steps not in (places := self._places):
            node = self._root.nearest(steps) if self._root else None
            places[steps] = (node.key or node.place) if node else None
        return places[steps]

    @cached_property
    def _places(self) -> dict[tuple[str | int, ...], Place | None]:
        """The cache of `place`, since each decision asks for the same places again."""
        return {}

    def node(self, steps: Steps) -> Node | None:
        """Return the YAML node at a path, or None if the file does not have it."""
        node = self._root
        for step in steps:
            node = node and node.child(step)
        return node

    def who_may(self, command: str) -> tuple[str, ...]:
        """Return who may use a command.

        A rule for `/lgtm` or `/test` also covers its twin, and the reverse, or the twin would be a way round
        it.
        """
        if command == "try":
            return self.commands.get(command, self.who_may("test"))
        twin = self.commands.get(_TWINS.get(command, ""))
        return self.commands.get(command, twin or COMMANDS[command].who)

    @cached_property
    def all_jobs(self) -> dict[str, JobRule]:
        """The jobs by check name, with matrices expanded."""
        return expand(self.jobs)

    @property
    def wants_review(self) -> bool:
        return self.review.approvals > 0 or self.review.code_owners

    @property
    def wants_landing(self) -> bool:
        return self.land.via != "none" or bool(self.land.label or self.land.check)
