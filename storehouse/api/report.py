"""Methods that show results: the report, and a demonstration that ends in one."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from storehouse.api.base import PathLike
from storehouse.api.clusters import ClusterMethods
from storehouse.api.screening import ScreeningMethods
from storehouse.errors import InputError
from storehouse.vocabulary import DEFAULT_REPORT

if TYPE_CHECKING:
    from storehouse.jobs.catalogue import NamedModel
    from storehouse.jobs.evolve import Evolution
    from storehouse.jobs.rerank import Reranking
    from storehouse.jobs.screen import Screen
    from storehouse.report.writing import WrittenReport

DEMO_ELEMENTS, DEMO_CLUSTER, DEMO_CALLS, DEMO_TOP = ("Pt", "Pd", "Au", "Cu"), "Pt13Ni6", 3000, 10


class Demo(NamedTuple):
    screen: Screen
    evolution: Evolution
    reranking: Reranking
    report: WrittenReport


class ReportMethods(ScreeningMethods, ClusterMethods):
    def report(
        self,
        out: PathLike = DEFAULT_REPORT,
        *,
        title: str | None = None,
        only: str | Sequence[str] = (),
        models: str | Sequence[str] = (),
        systems: str | Sequence[str] = (),
        figures: PathLike | None = None,
        formats: str | Sequence[str] = (),
        projection: str = "auto",
        force: bool = False,
    ) -> WrittenReport:
        """Write one offline HTML page, and each figure alone into the folder `figures`, by default as PNG.

        It covers all that the store holds, or `only` its screens, clusters or models, or some `models` or `systems`.
        """
        database = self._database()  # a missing store is refused before matplotlib loads

        from storehouse.jobs.lists import as_list
        from storehouse.report.writing import ReportRequest, write_report

        request = ReportRequest(
            Path(out).expanduser().absolute(),
            title,
            as_list(only),
            [self._any_model(name) for name in ([models] if isinstance(models, str) else models)],
            as_list(systems),
            None if figures is None else Path(figures).expanduser().absolute(),
            [str(kind).lower() for kind in as_list(formats)],
            projection,
            force,
        )
        return write_report(database, request, self.progress)

    def _any_model(self, name: str) -> NamedModel:
        from storehouse.jobs.catalogue import list_models, look_up

        for kind in ("bridge", "sites", "classifier"):
            if found := look_up(self._database(), name, kind):
                return found
        known = ", ".join(list_models(self._database())["name"].to_pylist())
        raise InputError(f"There is no model named {name!r}. Choose from: {known}.")

    def demo(self) -> Demo:
        """Screen four metals and their alloys, search for a cluster and re-rank it, and write a report here."""
        from storehouse.report.writing import numbered

        screen = self.screen(elements=DEMO_ELEMENTS)
        evolution = self.evolve(DEMO_CLUSTER, "gupta", max_force_calls=DEMO_CALLS)
        reranking = self.rerank(DEMO_CLUSTER, "emt", relax=True, top=DEMO_TOP)
        names = (Path(f"{stem}.html") for stem in numbered("demo-report"))
        # UMAP would take longer to compile than all the rest takes to run.
        report = self.report(next(name for name in names if not name.exists()), projection="pca")
        return Demo(screen, evolution, reranking, report)
