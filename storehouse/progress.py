"""Progress bars, on stderr."""

import sys
from typing import Any

from tqdm import tqdm


def progress_bar(description: str, total: int | None, unit: str, shown: bool, **options: Any) -> "tqdm[Any]":
    # In a batch system's log, a line every half minute is plenty.
    delay, interval = (0.5, 0.2) if sys.stderr.isatty() else (2.0, 30.0)
    return tqdm(
        desc=description,
        total=total,
        unit=unit,
        disable=not shown,
        delay=delay,
        mininterval=interval,
        maxinterval=60,
        **options,
    )
