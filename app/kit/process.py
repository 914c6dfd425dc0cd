"""What starting any of the service's processes involves."""

import gc
import sys
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

import uvloop

from app.kit.errors import CannotStart
from app.kit.logs import configure_logs
from app.kit.settings import Settings, load_settings

T = TypeVar("T")


def run_process(main: Callable[[Settings], Coroutine[Any, Any, T]]) -> T:
    try:
        settings = load_settings()
        configure_logs(settings.log_level)
        gc.freeze()  # what the imports made stays for good, and need not be walked by every full collection
        # Few young collections, but no fewer full ones: only those free the workflows that have continued as new.
        gc.set_threshold(10_000, 2, 2)
        return uvloop.run(main(settings))
    except CannotStart as error:
        sys.exit(f"Cannot start: {error}")
