"""Models that live in this process or on Dask's workers, behind one way of calling them."""

import os
import sys
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar
from urllib.parse import urlsplit

from storehouse.errors import InputError, WorkerError
from storehouse.version import VERSION

Hosted = TypeVar("Hosted")
Result = TypeVar("Result")
ErrorIn = Callable[[Any], Exception | None]
CONNECT_SECONDS = 20
MOST_OPINIONS = 4  # workers that try one call
PATIENCE_SECONDS = 5  # between looks at whether a worker is still there
KEPT_MODELS = 3  # by one worker


class Workers:
    def __init__(self, client: Any) -> None:
        self.client, self._is_waiting = client, False

    def count(self) -> int:
        """Now: a queueing system adds and takes workers as it pleases."""
        with _as_worker_error():
            count = len(self.client.nthreads())
        if not count and not self._is_waiting:
            print("Waiting for a Dask worker: the scheduler has none.", file=sys.stderr)
        self._is_waiting = not count
        return count


@contextmanager
def connected(scheduler: Any) -> Iterator[Workers | None]:
    """`scheduler` is None, an address, a scheduler's .json file, or one of Dask's cluster objects."""
    if scheduler is None:
        yield None
        return
    if not find_spec("distributed"):
        raise InputError("--scheduler needs Dask. In a clone of storehouse, run: pip install '.[dask]'")
    from distributed import Client

    is_file = isinstance(scheduler, str | os.PathLike) and os.fspath(scheduler).endswith(".json")
    if is_file and not Path(scheduler).is_file():  # Dask would wait for it for ever
        raise InputError(f"There is no scheduler file {scheduler}.")
    if isinstance(scheduler, str) and not scheduler.strip():  # Dask would start a cluster of its own
        raise InputError("--scheduler takes an address, such as tcp://node1:8786.")
    where = {"scheduler_file": os.fspath(scheduler)} if is_file else {"address": scheduler}
    try:
        client = Client(**where, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise WorkerError(f"The Dask scheduler {scheduler} cannot be reached: {error}") from error
    with client:
        workers = Workers(client)
        workers.count()  # says so if there are none
        yield workers


@dataclass(frozen=True)
class Local(Generic[Hosted]):
    model: Hosted

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        return function(self.model, *arguments)


class Remote(Generic[Hosted]):
    """Each worker runs `load` once: all at the same time, or a latecomer when its first call arrives."""

    def __init__(self, workers: Workers, load: Callable[[], Hosted]) -> None:
        self.workers, self._suspects = workers, set[str]()
        self._proven: dict[str, set[str]] = {}  # by function, the workers that have run it without trouble
        # A task of its own, so that weights travel once per worker, and again if that worker is lost.
        with _as_worker_error():
            self._recipe = workers.client.submit(_Recipe(uuid.uuid4().hex, VERSION, load).itself, pure=False)
            self._loading = [self._submit(_Call(id, ()), workers=[each]) for each in workers.client.nthreads()]

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        return self.map(function, [arguments])[0]

    def map(
        self,
        function: Callable[..., Result],
        calls: Sequence[tuple[Any, ...]],
        error_in: ErrorIn = lambda result: None,
    ) -> list[Result]:
        """`function(model, *arguments)` for each call. What the function raises is raised here.

        An error, raised or found by `error_in`, may be the worker's own, so others try the call too.
        """
        with _as_worker_error():
            sound = list(self.workers.client.nthreads().keys() - self._suspects) if self._suspects else []
            tasks = [_Call(function, each) for each in calls]
            futures = [self._submit(task, workers=sound or None, allow_other_workers=bool(sound)) for task in tasks]
            answers: list[_Answer] = [future.result() for future in futures]
            proven = self._proven.setdefault(getattr(function, "__name__", ""), set())
            proven.update(answer.worker for answer in answers if not answer.trouble(error_in))
            for index, task in enumerate(tasks):
                answers[index] = self._confirmed(task, answers[index], proven, error_in)
                if answers[index].error:
                    break
        if error := next((answer.error for answer in answers if answer.error), None):
            raise error
        return [answer.value for answer in answers]

    def _submit(self, call: "_Call", **where: Any) -> Any:
        # Without a key, Dask names a task by printing all its arguments.
        return self.workers.client.submit(call, self._recipe, key=f"storehouse-{uuid.uuid4()}", **where)

    def _confirmed(self, call: "_Call", first: "_Answer", proven: set[str], error_in: ErrorIn) -> "_Answer":
        """The first answer without trouble. A second worker that has done such work before settles it either way."""
        troubles, answer = dict[str, Exception](), first
        while trouble := answer.trouble(error_in):
            troubles[answer.worker] = trouble
            is_settled = len(troubles) == MOST_OPINIONS or (
                answer is not first and answer.worker in proven - self._suspects
            )
            if is_settled or not (other := self._elsewhere(call, set(troubles), proven)):
                return first
            answer = other
        proven.add(answer.worker)
        for worker in troubles.keys() - self._suspects:
            self._suspects.add(worker)
            print(f"The Dask worker {worker} failed where another did not: {troubles[worker]}", file=sys.stderr)
        return answer

    def _elsewhere(self, call: "_Call", tried: set[str], proven: set[str]) -> "_Answer | None":
        """On the most trusted of the other workers, if there are any."""
        client, machines = self.workers.client, {urlsplit(worker).hostname for worker in tried}

        def trust(worker: str) -> tuple[bool, ...]:
            return worker not in self._suspects, worker in proven, urlsplit(worker).hostname not in machines

        while others := client.nthreads().keys() - tried:
            most = max(map(trust, others))
            future = self._submit(call, workers=(chosen := [other for other in others if trust(other) == most]))
            while future.done() or client.nthreads().keys() & chosen:  # or it would wait for them for ever
                with suppress(TimeoutError):
                    return future.result(PATIENCE_SECONDS)
            future.cancel()
        return None


def host(load: Callable[[], Hosted], workers: Workers | None) -> Local[Hosted] | Remote[Hosted]:
    return Remote(workers, load) if workers else Local(load())


def used_device(network: Local[Any] | Remote[Any] | None) -> str:
    return network.call(lambda own: str(next(own.parameters()).device)) if network else "cpu"


@contextmanager
def _as_worker_error() -> Iterator[None]:
    """Trouble with the machines must never be recorded as the failure of a structure."""
    try:
        yield
    except WorkerError:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise WorkerError(f"Dask could not do the work ({cause}). What was committed is kept.") from error


class _Answer(NamedTuple):
    worker: str
    value: Any
    error: Exception | None = None

    def trouble(self, error_in: ErrorIn) -> Exception | None:
        return self.error or error_in(self.value)


@dataclass(frozen=True)
class _Recipe:
    token: str
    version: str
    load: Callable[[], Any]

    def itself(self) -> "_Recipe":
        return self


_loaded: dict[str, Any] = {}
_turn = threading.Lock()  # calculators keep state, so a worker's threads take turns


@dataclass(frozen=True, eq=False)
class _Call:
    function: Callable[..., Any]
    arguments: tuple[Any, ...]

    def __call__(self, recipe: _Recipe) -> _Answer:
        if recipe.version != VERSION:
            raise WorkerError(f"A worker has storehouse {VERSION}, and this is {recipe.version}.")
        from distributed import get_worker

        worker = get_worker().address
        with _turn:
            try:
                model = _loaded.pop(recipe.token, None) or recipe.load()
            except InputError as error:
                raise WorkerError(f"A worker cannot load the model: {error}") from error
            _loaded[recipe.token] = model
            for token in list(_loaded)[:-KEPT_MODELS]:
                del _loaded[token]
            try:
                return _Answer(worker, self.function(model, *self.arguments))
            except Exception as error:
                return _Answer(worker, None, error)
