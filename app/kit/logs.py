"""JSON logs that hold ids and states, never content."""

import logging
import sys
import traceback

import structlog
from structlog.typing import EventDict, Processor

# Below WARNING these log requests and documents whole, with the prompts and keys in them.
TALKATIVE_LIBRARIES = (
    "azure",
    "boto3",
    "botocore",
    "google_genai",
    "httpcore",
    "httpx",
    "httpx2",
    "openai",
    "pymongo",
    "temporalio",
    "urllib3",
    "uvicorn",
)
# The MCP SDK's warnings quote what a server sent. Its session logs under the name "client".
QUOTING_LIBRARIES = ("client", "mcp")


def _exception_without_message(_logger: object, _level: str, event: EventDict) -> EventDict:
    """An exception's message can quote the data that caused it, so only its type and its frames are logged."""
    if info := event.pop("exc_info", None):
        error = info if isinstance(info, BaseException) else (info if isinstance(info, tuple) else sys.exc_info())[1]
        if error is not None:
            event["exception"] = type(error).__name__
            event["frames"] = [
                f"{frame.f_code.co_filename}:{line} {frame.f_code.co_name}"
                for frame, line in traceback.walk_tb(error.__traceback__)
            ]
    return event


def configure_logs(level: str) -> None:
    processors: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        _exception_without_message,
    ]
    render = structlog.processors.JSONRenderer()
    structlog.configure(
        processors=[*processors, render],
        wrapper_class=structlog.make_filtering_bound_logger(logging.getLevelNamesMapping()[level]),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    handler = logging.StreamHandler()
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(render, foreign_pre_chain=processors))
    logging.basicConfig(level=level, handlers=[handler], force=True)
    for library in TALKATIVE_LIBRARIES:
        logging.getLogger(library).setLevel(max(logging.WARNING, logging.root.level))
    for library in QUOTING_LIBRARIES:
        logging.getLogger(library).setLevel(logging.CRITICAL)
