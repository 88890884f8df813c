"""Write the store that tests keep of the newest format: python -m scripts.make_format_fixture.

Run it once before a release. The fixture of a format that has been released is never made again.
"""

import contextlib
import json
import lzma
import sqlite3
import tempfile
from pathlib import Path

import ase.io
from ase.build import molecule

from storehouse import Store
from storehouse.store import jobs, models, tables, work
from storehouse.store.versions import newest_revision
from tests.helpers import RELAXED, ROOT, STARTS, raw, slab, table_sizes
from tests.sources.dft_output import outcar, relaxation
from tests.sources.test_catalysis_hub import catbench_json

FORMATS = ROOT / "fixtures" / "formats"


def fill(store: Store, folder: Path) -> None:
    """Made-up data, through the commands, for every table of results."""
    if not (publication := folder / "Made_adsorption.json").exists():  # ASE puts the time in it
        publication.write_text(json.dumps(catbench_json()))
    (folder / "energies.csv").write_text("slab,adsorbate,energy\nPt,O,1.5\nPd,O,1.3\n")
    (folder / "OUTCAR").write_text(outcar(relaxation("H", metal="Cu")))
    store.ingest_pairs(*(ase.io.read(path, "::3") for path in (STARTS, RELAXED)), method="EMT")
    store.ingest_catalysis_hub(publication, max_requests=0)
    store.ingest_energies(folder / "energies.csv", method="made up")
    store.ingest_runs(folder / "OUTCAR")
    store.ingest_structures([slab("O", height=6.0), molecule("CO")], stage="relaxed")
    store.ingest_structures(slab("O", metal="U"), stage="initial")
    store.enumerate(alloys="Pd", adsorbates="O")
    store.train_bridge("mine", epochs=1, where="alloy != 'Ag'")
    store.generate("mine")
    store.classify()
    store.refine("emt", where="alloy = 'Pd' AND site_kind = 'top'", max_steps=5)
    store.evolve("Cu7", "gupta", max_force_calls=400)
    store.rerank("Cu7", "emt", relax=True, top=2)


def leave_work_unfinished(store: Store) -> None:
    """What a killed job leaves behind."""
    with store._database().writing() as connection:
        job_id = jobs.start_job(connection, "generate", {}, None, "cpu")
        models.save_checkpoint(connection, "0" * 32, b"made up", [], job_id)
        work.claim(connection, work.Task(1, ""), work.starts_without_result(0), job_id, 2)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        store = Store(path := Path(folder) / "store.db", progress=False)
        fill(store, Path())
        leave_work_unfinished(store)
        raw(path, "UPDATE jobs SET host = 'elsewhere', seen_at = datetime(seen_at, '-1 day')")
        for table in (table for table in tables.metadata.sorted_tables if "location" in table.c):
            raw(path, f"UPDATE {table.name} SET location = replace(location, '{Path(folder).resolve()}', '/made-up')")
        if empty := [name for name, size in table_sizes(path).items() if not size]:
            raise SystemExit(f"Add to fill(): it leaves {', '.join(empty)} empty.")
        with contextlib.closing(sqlite3.connect(path)) as connection:
            connection.execute("VACUUM")
        FORMATS.mkdir(exist_ok=True)
        (FORMATS / f"{newest_revision()}.db.xz").write_bytes(lzma.compress(path.read_bytes()))


if __name__ == "__main__":
    main()
