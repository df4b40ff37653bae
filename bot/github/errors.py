"""How a call to GitHub can fail, sorted by what the caller should do next."""


class GitHubError(Exception):
    pass


class Unavailable(GitHubError):
    """Try again later. A write may or may not have taken effect."""


class TimedOut(Unavailable):
    """The request was given up for its time or its size. A query may succeed if it asks for less."""


class RateLimited(Unavailable):
    def __init__(self, seconds: float) -> None:
        super().__init__(f"at a rate limit for {seconds:.0f} more seconds")
        self.seconds = seconds


class Deferred(RateLimited):
    """The call was not made, as it can wait and what is left of a limit is kept for those that cannot."""


class Refused(GitHubError):
    """The same request would be refused again."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"GitHub answered {status}: {message}")
        self.status = status
        self.message = message


class Gone(GitHubError):
    """The repository or pull request does not exist, or the App can no longer see it."""


class OverLimit(GitHubError):
    """A pull request is larger than one of our stated limits, so reading it again would fail the same way."""
