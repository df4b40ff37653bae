"""The fields of Query and Mutation."""

import inspect
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

from bot.demo.github import lifecycle, merging, updating
from bot.demo.github.errors import Json
from bot.demo.github.graph.commits import node
from bot.demo.github.graph.connections import Failure, connection
from bot.demo.github.graph.pulls import CONTENTS, Nodes
from bot.demo.github.records import Comment, Event, Project, ProjectItem, Pull, Repo, Review
from bot.demo.github.rest.comments import react
from bot.demo.github.shapes import node_id

T = TypeVar("T")


def _unresolved(what: str) -> Failure:
    return Failure("NOT_FOUND", f"Could not resolve to {what}.")


async def _mutate(act: Callable[[Json], Any], input: Json) -> Any:
    result = act(input)
    return (await result if inspect.isawaitable(result) else result) | {
        "clientMutationId": input.get("clientMutationId")
    }


class Roots(Nodes):
    def fields(self) -> Json:
        mutations: dict[str, Callable[[Json], Any]] = {
            "addReaction": self._add_reaction,
            "addProjectV2ItemById": self._add_card,
            "updateProjectV2ItemFieldValue": self._move_card,
            "markPullRequestReadyForReview": partial(self._set_draft, False),
            "convertPullRequestToDraft": partial(self._set_draft, True),
            "dequeuePullRequest": self._dequeue,
            "enqueuePullRequest": self._enqueue,
            "updatePullRequestBranch": self._update_branch,
        }
        return {name: partial(_mutate, act) for name, act in mutations.items()} | {
            "repository": self._repository,
            "organization": partial(self._account, "Organization"),
            "user": partial(self._account, "User"),
            "repositoryOwner": self._any_owner,
            "viewer": lambda: self.user(self.caller.account),
            "node": self._node,
            "nodes": lambda ids: [self._node_or_failure(each) for each in ids],
        }

    def _repository(self, owner: str, name: str) -> Json:
        repo = self.world.repo(f"{owner}/{name}") or self.world.former_names.get(f"{owner}/{name}".lower())
        if not repo or repo.deleted or not self.caller.sees(repo):
            raise _unresolved(f"a Repository with the name '{owner}/{name}'")
        return self.repo(shown := self._as_read(repo)) | {"mergeQueue": partial(self._merge_queue, shown)}

    def _merge_queue(self, repo: Repo, branch: str | None = None) -> Json:
        entries = [
            {
                "position": index,
                "pullRequest": self.pull(pull),
                "headCommit": {"oid": repo.refs[pull.queue_ref or ""]},
                "baseCommit": {"oid": merging.built_on(pull)},
            }
            for index, pull in enumerate(merging.queued(repo, branch or repo.default_branch), 1)
        ]
        return {"entries": lambda **page: connection(entries, dict, page)}

    def _as_read(self, repo: Repo) -> Repo:
        return repo if self.caller.scripted else self.hub.faults.replicas.as_read(repo)

    def _account(self, kind: str, login: str) -> Json | None:
        account = self.world.account(login)
        if not account or account.type != kind:
            raise _unresolved(f"{'a' if kind == 'User' else 'an'} {kind} with the login of '{login}'")
        return self.owner(account)

    def _any_owner(self, login: str) -> Json | None:
        account = self.world.account(login)
        return self.owner(account) if account and account.type != "Bot" else None

    def _everything(self, lagging: bool) -> Iterator[tuple[str, Any, partial[Any]]]:
        """Yield each record that the caller can fetch by id, with its id prefix and its renderer."""
        for account in self.world.accounts:
            yield "U", account, partial(self.owner, account)
        for project in self.world.projects:
            yield "PVT", project, partial(self.project, project)
            yield from (("PVTI", item, partial(self.card, project, item)) for item in project.items)
        for present in filter(self.caller.sees, self.world.repos):
            repo = self._as_read(present) if lagging else present
            yield "R", repo, partial(self.repo, repo)
            for suite in (suite for suites in repo.suites.values() for suite in suites):
                yield "CS", suite, partial(self.suite, repo, suite)
                yield from (("CR", run, partial(self.run, repo, suite, run)) for run in suite.runs)
            for pull in repo.pulls.values():
                yield "PR", pull, partial(self.pull, pull)
                prefixes = {Comment: "IC", Review: "PRR", Event: "EV"}
                yield from (
                    (prefixes[type(item)], item, partial(self.item, pull, item)) for item in pull.timeline
                )
                on_diff = (comment for review in pull.reviews for comment in review.comments)
                yield from (("PRRC", comment, partial(self.item, pull, comment)) for comment in on_diff)

    def _locate(self, key: str, *kinds: type, lagging: bool = False) -> tuple[Any, partial[Any]]:
        for prefix, record, show in self._everything(lagging):
            if key.startswith(prefix) and node_id(prefix, record.id) == key and isinstance(record, kinds):
                return record, show
        raise _unresolved(f"a node with the global id of '{key}'")

    def _record(self, key: str, kind: type[T]) -> T:
        record: T = self._locate(key, kind)[0]
        return record

    def _node(self, id: str) -> Any:
        return self._locate(id, object, lagging=True)[1]()

    def _node_or_failure(self, key: str) -> Any:
        try:
            return self._node(key)
        except Failure as failure:
            return failure

    def _add_reaction(self, given: Json) -> Json:
        subject, show = self._locate(given["subjectId"], Comment, Review)
        pull: Pull = show.args[0]
        self.caller.require(pull.repo, "issues=write" if type(subject) is Comment else "pull_requests=write")
        reaction, _ = react(self.world, subject, self.caller.actor, CONTENTS[given["content"]])
        return {
            "subject": show,
            "reaction": node("Reaction", "REA", reaction.id) | {"content": given["content"]},
        }

    def _board(self, given: Json) -> Project:
        project = self._record(given["projectId"], Project)
        self.caller.require_in_org(self.world, project.org, "organization_projects=write")
        return project

    def _add_card(self, given: Json) -> Json:
        project, pull = self._board(given), self._record(given["contentId"], Pull)
        item = next((item for item in project.items if item.pull is pull), None)
        if not item:
            item = ProjectItem(self.world.new_id(), pull)
            project.items.append(item)
        return {"item": self.card(project, item)}

    def _move_card(self, given: Json) -> Json:
        project, item = self._board(given), self._record(given["itemId"], ProjectItem)
        if item not in project.items or given["fieldId"] != node_id("PVTSSF", project.id):
            raise _unresolved("that item and field in the project")
        column = project.columns.get(given["value"].get("singleSelectOptionId"))
        if column is None:
            raise Failure("VALIDATION", "The single select option Id does not belong to the field")
        item.column = column
        return {"projectV2Item": self.card(project, item)}

    def _set_draft(self, draft: bool, given: Json) -> Json:
        pull, actor = self._record(given["pullRequestId"], Pull), self.caller.actor
        self.caller.require(pull.repo, "pull_requests=write", "read" if actor is pull.author else "write")
        if not pull.open:
            raise Failure("UNPROCESSABLE", "The pull request is closed.")
        lifecycle.set_draft(self.hub, pull, draft, actor)
        return {"pullRequest": self.pull(pull)}

    async def _update_branch(self, given: Json) -> Json:
        pull = self._record(given["pullRequestId"], Pull)
        self.caller.require(pull.repo, "contents=write", "write")
        if given.get("updateMethod") != "REBASE":
            raise Failure("UNPROCESSABLE", "The local GitHub updates a branch only by rebasing it.")
        async with pull.repo.lock:
            await updating.rebase(self.hub, pull, self.caller, given.get("expectedHeadOid"))
        return {"pullRequest": self.pull(pull)}

    async def _dequeue(self, given: Json) -> Json:
        pull = self._record(given["id"], Pull)
        self.caller.require(pull.repo, "contents=write", "write")
        async with pull.repo.lock:
            if pull not in merging.queue(pull):
                raise Failure("UNPROCESSABLE", "Pull request is not in the queue")
            await merging.dequeue(self.hub, pull, self.caller.actor)
        return {}

    async def _enqueue(self, given: Json) -> Json:
        pull = self._record(given["pullRequestId"], Pull)
        self.caller.require(pull.repo, "contents=write", "write")
        async with pull.repo.lock:
            if given.get("expectedHeadOid") not in (None, pull.change.head):
                raise Failure("UNPROCESSABLE", "Head branch was modified. Review and try again.")
            if pull in merging.queue(pull):
                raise Failure("UNPROCESSABLE", "Pull request is already in the queue")
            if unmet := pull.repo.unmet_checks(pull.base_ref, pull.change.head, self.caller.actor):
                raise Failure(
                    "UNPROCESSABLE", f'Pull request Required status check "{unmet[0]}" is expected.'
                )
            await merging.enqueue(self.hub, pull, self.caller.actor)
        return {
            "mergeQueueEntry": node("MergeQueueEntry", "MQE", pull.id)
            | {"position": len(merging.queue(pull))}
        }
