"""A simulated GitHub for the demo and the tests, served on loopback from real bare repositories."""

from bot.demo.github.api import Call
from bot.demo.github.errors import Refusal
from bot.demo.github.person import Person
from bot.demo.github.records import App, Installation, Issue, Project, Repo
from bot.demo.github.server import LocalGitHub
from bot.demo.github.webhooks import Delivery

__all__ = [
    "App",
    "Call",
    "Delivery",
    "Installation",
    "Issue",
    "LocalGitHub",
    "Person",
    "Project",
    "Refusal",
    "Repo",
]
