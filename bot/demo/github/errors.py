"""GitHub's error replies."""

from typing import Any

Json = dict[str, Any]


class Refusal(Exception):
    """An error reply. The server raises one to send it, and a Person raises one on receiving it."""

    def __init__(
        self,
        status: int,
        message: str,
        errors: list[Any] | None = None,
        headers: dict[str, str] | None = None,
    ) -> None:
        super().__init__(f"{status} {message}" + (f": {errors}" if errors else ""))
        self.status = status
        self.message = message
        self.errors = errors or []
        self.headers = headers or {}

    def body(self) -> Json:
        body = {
            "message": self.message,
            "documentation_url": "https://docs.github.com/rest",
            "status": str(self.status),
        }
        return {**body, "errors": self.errors} if self.errors else body


def not_found(message: str = "Not Found") -> Refusal:
    return Refusal(404, message)


def invalid(resource: str, field: str, code: str = "invalid", message: str | None = None) -> Refusal:
    detail = {"resource": resource, "field": field, "code": code}
    return Refusal(422, "Validation Failed", [detail | ({"message": message} if message else {})])


def malformed(problem: str) -> Refusal:
    return Refusal(422, f"Invalid request.\n\n{problem}")
