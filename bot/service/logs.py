"""The server's log."""

import sys

import structlog


def configure_logs() -> None:
    """Readable lines on a terminal, and JSON anywhere else. Tracebacks show no variables, so no secrets."""
    processors = structlog.processors
    plain = structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            processors.add_log_level,
            processors.TimeStamper("iso"),
            *([plain] if sys.stderr.isatty() else [processors.format_exc_info, processors.JSONRenderer()]),
        ],
        logger_factory=structlog.PrintLoggerFactory(sys.stderr),
    )
