"""What the tests' child processes run."""

import resource
from unittest.mock import patch

from storehouse import Store, StoreError
from storehouse.models.bridge import Bridge
from tests.helpers import many_starts


def generate_in_step(location, barrier, computed):
    """Holds its first batch until every process has one, and tells which starts it computed."""
    generate, seen = Bridge.generate, []

    def watched(*arguments, seeds):
        if not seen:
            barrier.wait(120)
        seen.extend(seeds)
        return generate(*arguments, seeds=seeds)

    with patch.object(Bridge, "generate", watched), patch("storehouse.jobs.runner.LARGEST_BATCH", 4):
        Store(location, progress=False).generate()
    computed.put(seen)


def fill_the_disk(path, told):
    """The system refuses to let a file grow, as under a quota."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size + 60_000, resource.RLIM_INFINITY))
    try:
        with patch("storehouse.jobs.ingest.CHUNK", 20):
            Store(path, progress=False).ingest_structures(many_starts(200), stage="initial")
        told.put("it fitted")
    except StoreError as error:
        told.put(str(error))
