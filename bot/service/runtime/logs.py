"""Sets up the server's log. Secrets are removed from every line, including those of libraries."""

import logging
import os
import sys
import threading
from types import TracebackType

import structlog
from structlog.typing import EventDict, Processor

from bot.config.server.schema import ServerConfig
from bot.config.settings.environment import Settings
from bot.service.runtime.redaction import Redactor, secrets_of

_REDACTOR = Redactor()
redact = _REDACTOR.text


def hide_secrets(settings: Settings, config: ServerConfig) -> None:
    """Add the secrets of these settings and this server file to those that the log hides."""
    _REDACTOR.learn(secrets_of(settings, config, os.environ))


def _redacted(_logger: object, _level: str, event: EventDict) -> EventDict:
    return {name: _REDACTOR.value(value, name) for name, value in event.items()}


class _FromLibraries(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        try:
            message = record.getMessage()
        except (TypeError, ValueError):
            message = str(record.msg)
        log = structlog.get_logger()
        say = log.error if record.levelno >= logging.ERROR else log.warning
        say(message, logger=record.name, exc_info=record.exc_info)


def _uncaught(kind: type[BaseException], error: BaseException | None, trace: TracebackType | None) -> None:
    structlog.get_logger().error("uncaught error", exc_info=(kind, error, trace))


def configure_logs() -> None:
    """Log readable lines on a terminal, and JSON anywhere else. Tracebacks show no variables."""
    processors = structlog.processors
    plain = structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)
    renderer: Processor = plain if sys.stderr.isatty() else processors.JSONRenderer()
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            processors.add_log_level,
            processors.format_exc_info,
            _redacted,
            processors.TimeStamper("iso"),
            renderer,
        ],
        # One write for each line, so that threads cannot split each other's.
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
    )
    logging.basicConfig(level=logging.WARNING, handlers=[_FromLibraries(logging.WARNING)], force=True)
    logging.captureWarnings(True)
    sys.excepthook = _uncaught
    threading.excepthook = lambda it: _uncaught(it.exc_type, it.exc_value, it.exc_traceback)
