import csv
from types import SimpleNamespace

import ase.io
import pytest

from storehouse import Store
from storehouse.report.reading import read_tables
from tests.helpers import RELAXED, STARTS, rows
from tests.report.names import FILE_NAME, HOSTILE


@pytest.fixture(scope="session")
def full(tmp_path_factory):
    """A store with a little of everything, and its report. The method HOSTILE is the model `sites` plus 0.25 eV."""
    folder = tmp_path_factory.mktemp("report")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STOREHOUSE_CACHE", str(folder / "cache"))
        store = Store(folder / "full.db", progress=False)
        store.screen(elements=["Pt", "Ni", "Au"], adsorbates=["O", "OH", "H"])
        with (folder / "energies.csv").open("w", newline="") as file:
            published = rows(store, "SELECT alloy, adsorbate, energy + 0.25 FROM best_sites WHERE adsorbate = 'O'")
            csv.writer(file).writerows([("slab", "adsorbate", "energy"), *published])
        store.ingest_energies(folder / "energies.csv", method=HOSTILE)
        store.ingest_pairs(STARTS, RELAXED, method="EMT")
        store.train_bridge("mine", parent="shipped", epochs=2, validation=0.3)

        store.evolve("Au13", "gupta", max_force_calls=900)
        store.rerank("Au13", "emt", relax=True, top=5)
        own = list(store.structures(where="kind = 'cluster' AND model = 'emt'"))[:2]
        for atoms in own:
            atoms.info = {}
        ase.io.write(folder / FILE_NAME, own, format="extxyz")
        store.ingest_clusters(folder / FILE_NAME, method=f"2{HOSTILE}", format="extxyz")
        report = store.report(
            folder / "full.html", title=HOSTILE, figures=folder / "figures", formats="svg", projection="pca"
        )
        tables = read_tables(store._database(), ["screens", "clusters"])
    return SimpleNamespace(store=store, report=report, tables=tables, folder=folder)
