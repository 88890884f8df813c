"""Keep to the hub's limits on requests, across processes and runs. Passing the daily one suspends the account."""

import json
import time
from dataclasses import dataclass, field
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from storehouse.errors import InputError
from storehouse.files import replacing

PAUSE = 6.5  # seconds between requests; the hub allows ten a minute
DAILY_REQUESTS = 450  # of the hub's 500, which leaves some for a browser or another client
DAY = 24 * 3600  # seconds; when the hub's day turns is not known, so any 24 hours count
LOCK_WAIT = 30  # seconds


class OutOfRequests(Exception):
    """No further request may be made now. The message says when one may."""


@dataclass
class Quota:
    """The times of this user's requests, whatever the key or store. They are not in the cache, which may be emptied."""

    most: int | None = None  # for this command
    made: int = 0
    path: Path = field(default_factory=lambda: platformdirs.user_state_path("storehouse") / "hub-requests.json")

    def left(self) -> int:
        left = max(DAILY_REQUESTS - len(self._recent()), 0)
        return left if self.most is None else min(left, self.most - self.made)

    def wait_for_turn(self) -> None:
        """Counts the request before it is sent, since the hub may count one that fails."""
        if self.most is not None and self.made >= self.most:
            raise OutOfRequests("--max-requests was reached; run the command again")
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(self.path.with_suffix(".lock"), timeout=LOCK_WAIT):
                times = self._recent()
                if len(times) >= DAILY_REQUESTS:
                    when = time.strftime("%a %H:%M", time.localtime(times[-1] + DAY + 60))
                    raise OutOfRequests(f"the day's {DAILY_REQUESTS} requests are used; run it again after {when}")
                turn = max([time.time(), *(last + PAUSE for last in times[-1:])])
                with replacing(self.path) as partial:
                    partial.write_text(json.dumps([*times, turn]))
        except (OSError, Timeout, NotImplementedError) as error:
            raise InputError(
                f"requests to the hub cannot be counted in {self.path}, so none is made ({error})"
            ) from error
        self.made += 1
        time.sleep(max(turn - time.time(), 0))

    def _recent(self) -> list[float]:
        try:
            return [moment for moment in json.loads(self.path.read_text()) if moment > time.time() - DAY]
        except FileNotFoundError:
            return []
        except (OSError, ValueError, TypeError) as error:
            raise InputError(
                f"the count of requests in {self.path} cannot be read ({error}). Delete it once a day has passed "
                "since the last request"
            ) from error
