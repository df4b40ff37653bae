"""A local GitHub whose people push without git's client, which takes some twenty processes for a push.

A push is checked and announced by the same code. Merges and other unusual pushes go over HTTP, as all do in
`test_git_http.py`, and as the bot's do.
"""

from bot.demo.github import LocalGitHub, Person, Refusal, pushes
from bot.demo.github.objects import OID, ZERO, Signature
from bot.demo.github.threads import in_thread
from bot.demo.github.worktree import commit_series
from bot.git import GitError, Repository


class _DirectPerson(Person):
    def __init__(self, hub, session, caller):
        super().__init__(hub.world, session, caller.actor, hub.credentials.issue(caller))
        self._hub = hub

    async def push_many(self, repo, branch, commits, start=None, force=False, author=None, merge=None):
        ref = f"refs/heads/{branch}"
        async with self._pushing, repo.lock:
            tip = await _find(repo, start) if start else repo.tip(branch) or repo.tip(repo.default_branch)
            if commits and not merge and (tip or not start) and (caller := self._may_push(repo)):
                committer = Signature(self.login, self.email, self._world.now())
                writer = Signature(*author, committer.time) if author else committer
                git, old = Repository(repo.path), repo.refs.get(ref, ZERO)
                new = await in_thread(commit_series, git, None, [tip] * bool(tip), commits, writer, committer)
                if not (force or old in (ZERO, tip) or await repo.objects.reaches(new, old)):
                    raise GitError(f"{ref} rejected: not a fast-forward")
                if reason := await pushes.objection(repo, caller, ref, old, new):
                    raise GitError(f"{ref} rejected: {reason}")
                if new != old:
                    with self._hub.faults.replicas.writing(True):
                        await pushes.move(self._hub, repo, ref, new, caller.actor)
                return new
        return await super().push_many(repo, branch, commits, start, force, author, merge)

    def _may_push(self, repo):
        try:
            caller = self._hub.credentials.identify(f"token {self.token}")
            caller.require(repo, "contents=write", "write")
        except Refusal:
            return None
        return None if repo.deleted else caller


async def _find(repo, start):
    """The commit that `start` names, if that is plain to see."""
    if OID.fullmatch(start):
        return start if await repo.objects.find_commit(start) else None
    if start.startswith("upstream/"):
        return (repo.parent or repo).tip(start.removeprefix("upstream/"))
    return repo.tip(start)


class DirectGitHub(LocalGitHub):
    def _person(self, caller):
        return _DirectPerson(self._hub, self._session, caller)
