"""A progress bar on standard error, for work that turns out to be long."""

import sys
import threading
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

_PATIENCE_S = 0.5


def with_progress(items: Iterable[T], total: int, label: str) -> Iterator[T]:
    remaining, done, started = iter(items), 0, time.monotonic()
    # Bars from a server's or a runner's threads would overwrite each other.
    visible = sys.stderr is not None and sys.stderr.isatty() and threading.current_thread() is threading.main_thread()
    for item in remaining:
        yield item
        done += 1
        if visible and done < total and time.monotonic() - started > _PATIENCE_S:
            break
    else:
        return

    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=total, completed=done)
        for item in remaining:
            yield item
            bar.advance(task)
