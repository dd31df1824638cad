"""Progress of long work, on standard error."""

import time
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

T = TypeVar("T")

console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
_LOG_EVERY_S = 5.0


def say(message: str) -> None:
    """Tell the user what is happening. ``console.quiet = True`` silences this and every bar."""
    console.print(message)


def track(items: Iterable[T], label: str, total: int) -> Iterator[T]:
    """Yield ``items`` while showing how many are done and the time left: a bar in a terminal, lines in a log."""
    if console.is_terminal:
        with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=console, transient=True) as bar:
            yield from bar.track(items, total=total, description=label)
        return
    start = shown = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        now = time.monotonic()
        if done < total and now - shown > max(_LOG_EVERY_S, (now - start) / 10):
            shown = now
            say(f"{label}: {done}/{total}, {timedelta(seconds=round((now - start) / done * (total - done)))} left")
