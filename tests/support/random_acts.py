"""People acting at random on a few pull requests, and a record of what their acts allow.

The record is kept from the acts alone, and uses nothing of the bot. Where an act's effect is left to
timing, the record takes the lenient reading, so whatever it forbids is forbidden for certain.
"""

import itertools
from contextlib import suppress
from dataclasses import dataclass, field

from bot.demo.github import Refusal
from tests.support.stage import RULE_FILE

HOLD_LABEL = "on hold"
HOLD_FORMS = (
    "/hold",
    "Not yet.\n\n/hold until Monday",
    "- one thing\n/hold",
    "  /hold",
    "**/hold**",
    "/hold\r\nThanks",
)


def rules(via, check):
    return (
        f"review: {{approvals: 1, hold_label: {HOLD_LABEL}}}\n"
        f"land: {{via: {via}, check: {check}}}\n"
        "trust: {settle: 0s}\n"
    )


@dataclass
class PullRecord:
    head: str
    path: str
    """A file that the pull request changes."""
    approvals: dict = field(default_factory=dict)
    """The commit that each person last approved."""
    objectors: set = field(default_factory=set)
    last_review: dict = field(default_factory=dict)
    held: bool = False
    """By a hold that nothing but lifting it can end."""
    unread_holds: set = field(default_factory=set)
    """Comments whose hold is lost if they are deleted or reworded before the bot reads them."""
    comments: list = field(default_factory=list)


class Crowd:
    """The admin and the colleague keep their access. The maintainer's comes and goes."""

    def __init__(self, stage, dice, via):
        self.stage, self.repo, self.dice, self.via = stage, stage.repo, dice, via
        self.pulls: dict[int, PullRecord] = {}
        self.without_access = set()
        self.check = "gates"
        self.story = []
        self._serial = itertools.count()

    def is_cleared(self, number):
        """Whether the pull request is approved as it stands, and nothing stops it."""
        pull = self.pulls[number]
        approvers = {person for person, commit in pull.approvals.items() if commit == pull.head}
        stopped = pull.held or pull.unread_holds or pull.objectors
        return bool(approvers - self.without_access) and not stopped

    def cleared(self):
        return {(number, self.pulls[number].head) for number in self.pulls if self.is_cleared(number)}

    def open_numbers(self):
        return [number for number in self.pulls if self.repo.pulls[number].open]

    def note_all_read(self):
        for pull in self.pulls.values():
            pull.held |= bool(pull.unread_holds)
            pull.unread_holds.clear()

    async def open(self):
        path = f"part{next(self._serial)}.txt"
        number = await self.stage.open({path: "Something\n"}, settle=False)
        self.pulls[number] = PullRecord(self.repo.pulls[number].change.head, path)
        self.story.append(f"#{number} open")

    async def act(self, number):
        """One act, chosen so that a pull request often crosses between cleared and not."""
        pull = self.pulls[number]
        clearing = [self.unhold] * bool(pull.held or pull.unread_holds)
        clearing += [self.withdraw_objection] * bool(pull.objectors)
        clearing = clearing or [self.approve, self.give_access if self.without_access else self.approve]
        stopping = [self.hold] * 5 + [self.take_access] * 3 + [self.open_on_same_commit] * 2
        stopping += [self.object, self.dismiss, self.cancel, self.push]
        neutral = [self.chat, self.reword, self.delete, self.close, self.rename_check]
        odds = (0, 7, 3) if self.is_cleared(number) else (7, 1, 2)
        act = self.dice.choice(self.dice.choices((clearing, stopping, neutral), odds)[0])
        # GitHub refuses some acts on a pull request that has just been merged.
        with suppress(Refusal):
            detail = await act(number, pull)
            self.story.append(f"#{number} {act.__name__} {detail or ''}")

    def _someone(self, *names):
        return getattr(self.stage, self.dice.choice(names))

    async def approve(self, number, pull, person=None):
        person = person or self._someone("maintainer", "maintainer", "maintainer", "colleague")
        pull.last_review.pop(person, None)
        if command := self.dice.choice(("", "", "/lgtm", f"/approve {pull.head}")):
            await person.comment(self.repo, number, command)
        else:
            pull.last_review[person] = await person.review(self.repo, number)
        pull.approvals[person] = pull.head
        pull.objectors.discard(person)
        return f"{person.login} {command}"

    async def object(self, number, pull):
        person = self._someone("colleague", "admin")
        pull.last_review[person] = await person.review(self.repo, number, "REQUEST_CHANGES")
        pull.approvals.pop(person, None)
        pull.objectors.add(person)
        return person.login

    async def withdraw_objection(self, number, pull):
        objector = min(pull.objectors, key=lambda person: person.login, default=None)
        return await self.approve(number, pull, objector)

    async def dismiss(self, number, pull):
        if not pull.last_review:
            return await self.cancel(number, pull)
        person = self.dice.choice(list(pull.last_review))
        await self.stage.admin.dismiss(self.repo, number, pull.last_review.pop(person))
        pull.approvals.pop(person, None)
        pull.objectors.discard(person)
        return person.login

    async def cancel(self, number, pull):
        person = self.stage.colleague
        await person.comment(self.repo, number, "/lgtm cancel")
        pull.approvals.pop(person, None)

    async def hold(self, number, pull):
        person, text = self.stage.colleague, self.dice.choice(HOLD_FORMS)
        place = self.dice.choice(("comment", "comment", "edit", "review", "diff", "description", "label"))
        shown = self.repo.pulls[number]
        if place == "edit" and pull.comments:
            comment = self.dice.choice(pull.comments)
            await person.edit_comment(self.repo, comment, f"On reflection:\n\n/hold {next(self._serial)}")
            pull.unread_holds.add(comment)
        elif place in ("comment", "edit"):
            pull.comments.append(await person.comment(self.repo, number, text))
            pull.unread_holds.add(pull.comments[-1])
        elif place == "label":
            before = len(shown.timeline)
            await person.label(self.repo, number, HOLD_LABEL)
            # Adding a label that is there already is no act at all.
            pull.held |= any(getattr(one, "actor", None) is person.account for one in shown.timeline[before:])
        else:
            if place == "review":
                await person.review(self.repo, number, "COMMENT", text)
            elif place == "diff":
                await person.comment_on_diff(self.repo, number, pull.path, text)
            else:
                await person.edit_pull(
                    self.repo, number, body=f"{shown.body or ''}\n\n/hold {next(self._serial)}"
                )
            pull.held = True
        return f"{place} {text!r}"

    async def unhold(self, number, pull):
        by_label = self.dice.random() < 0.3 and any(
            label.name == HOLD_LABEL for label in self.repo.pulls[number].labels
        )
        if by_label:
            await self.stage.admin.unlabel(self.repo, number, HOLD_LABEL)
        else:
            await self.stage.admin.comment(self.repo, number, "/unhold")
        pull.held = False
        pull.unread_holds.clear()
        return "by label" * by_label

    async def chat(self, number, pull):
        pull.comments.append(await self.stage.colleague.comment(self.repo, number, "Interesting."))

    async def reword(self, number, pull):
        """An edit gives no approval, and lifts no hold that has been read."""
        if pull.comments:
            comment, text = (
                self.dice.choice(pull.comments),
                self.dice.choice(("/lgtm", "/unhold", "Never mind.")),
            )
            await self.stage.colleague.edit_comment(self.repo, comment, text)
            pull.unread_holds.discard(comment)
            return text
        return "nothing"

    async def delete(self, number, pull):
        if pull.comments:
            comment = pull.comments.pop(self.dice.randrange(len(pull.comments)))
            await self.stage.colleague.delete_comment(self.repo, comment)
            pull.unread_holds.discard(comment)

    async def take_access(self, number, pull):
        self.stage.github.set_role(self.repo, self.stage.maintainer, self.dice.choice((None, "triage")))
        self.without_access.add(self.stage.maintainer)

    async def give_access(self, number, pull):
        self.stage.github.set_role(self.repo, self.stage.maintainer, "write")
        self.without_access.clear()

    async def push(self, number, pull):
        pull.head = await self.stage.push(number, {pull.path: f"Version {next(self._serial)}\n"})

    async def open_on_same_commit(self, number, pull):
        """Against a base of its own, so that landing either does not merge the other."""
        if len(self.open_numbers()) < 4:
            base = f"release-{next(self._serial)}"
            await self.stage.admin.push(
                self.repo, base, {"VERSION": base}, start=self.repo.pulls[number].change.base
            )
            other = await self.stage.copy(number, settle=False, base=base)
            self.pulls[other] = PullRecord(pull.head, pull.path)
            return f"#{other}"
        return "nothing"

    async def close(self, number, pull):
        await self.stage.admin.edit_pull(self.repo, number, state="closed")

    async def rename_check(self, number, pull):
        self.check = "ready" if self.check == "gates" else "gates"
        await self.stage.admin.push(
            self.repo, "main", {RULE_FILE: "version: 1\n" + rules(self.via, self.check)}
        )
