"""Defines the ways in which a call to GitHub can fail, grouped by what the caller should do next."""


class GitHubError(Exception):
    pass


class Unavailable(GitHubError):
    """The call failed for now, so try again later. A write may or may not have taken effect."""


class TimedOut(Unavailable):
    """The request took too long or was too large. A query may succeed if it asks for less."""


class RateLimited(Unavailable):
    def __init__(self, seconds: float) -> None:
        super().__init__(f"at a rate limit for {seconds:.0f} more seconds")
        self.seconds = seconds


class Deferred(RateLimited):
    """The call was not made: it can wait, and the rest of the rate limit is kept for calls that cannot."""


class Refused(GitHubError):
    """GitHub refused the request, and would refuse the same one again."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"GitHub answered {status}: {message}")
        self.status = status
        self.message = message


class Gone(GitHubError):
    """The repository or pull request does not exist, or the App can no longer see it."""


class OverLimit(GitHubError):
    """A pull request is larger than one of our stated limits, so reading it again would fail the same way."""
