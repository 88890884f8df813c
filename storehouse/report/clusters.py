"""A section for each cluster that was searched for or ranked."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from storehouse.geometry.clusters import System
from storehouse.report import cluster_figures as figures
from storehouse.report.descriptors import FEWEST_FOR_UMAP, INSTALL_UMAP
from storehouse.report.parts import Chart, Column, Listing, Row, Section, formula, grouped, number
from storehouse.report.reading import Tables, read_geometries
from storehouse.store.database import Database
from storehouse.wording import counted

MOST_ROWS, GALLERY, COMPARED = 200, 12, 12
MAPPED_ATOMS, MOST_MAPPED = 40_000, 1500


def cluster_sections(database: Database, tables: Tables, projection: str) -> Iterator[Section]:
    evolutions, minima = grouped(tables["evolutions"], "system"), grouped(tables["minima"], "system")
    for system in dict.fromkeys([*evolutions, *minima]):
        yield _Cluster(database, tables, System.named(system), projection).section(
            evolutions.get(system, []), minima.get(system, [])
        )


class _Cluster:
    def __init__(self, database: Database, tables: Tables, system: System, projection: str) -> None:
        self.database, self.tables, self.system, self.projection = database, tables, system, projection
        self.name, self.unit = formula(system.name), "ε" if system.is_reduced else "eV"

    def section(self, evolutions: list[Row], minima: list[Row]) -> Section:
        section, by_model = Section("clusters", f"{self.name} clusters"), grouped(minima, "model")
        # The model that searched comes first, and the others are compared with it.
        order = [row["model"] for row in evolutions] + [row["name"] for row in self.tables["models"]]
        rankings = [by_model[model] for model in dict.fromkeys(order) if model in by_model]
        section.findings = [" ".join(map(self._lowest, rankings)) or "No search has reached a minimum yet."]
        if evolutions:
            calls = sum(row["force_calls"] for row in evolutions)
            section.findings.append(f"{counted(len(evolutions), 'evolutions')} took {calls:,} force calls.")
            section.cautions.append("A search cannot prove that its lowest minimum is the global one.")
            section.listings.append(self._evolutions(evolutions))
        for own in grouped(evolutions, "model", "preset").values():
            section.charts += self._search(own)
        if rankings and len(rankings[0]) > 3:
            section.charts.append(self._landscape(rankings[0]))
        for rows in rankings[1:]:
            section.charts += self._rank_changes(rankings[0], rows)
        for rows in rankings:
            section.charts.append(self._gallery(rows[:GALLERY]))
            section.listings.append(self._minima(rows))
            if len({row["relaxed"] for row in rows}) > 1:
                section.cautions.append(
                    f"“{rows[0]['model']}” relaxed only some minima. The rest are single points, which relaxing "
                    "would lower, so this ranking favours the relaxed ones."
                )
        return section

    def _lowest(self, rows: list[Row]) -> str:
        first = rows[0]
        gap = f", {rows[1]['above_lowest']:.3f} {self.unit} under the next" if len(rows) > 1 else ""
        return (
            f"Under “{first['model']}”, the lowest of {counted(len(rows), 'minima')} is number "
            f"{first['minimum_id']} ({first['shape']}), at {number(first['energy'], 3)} {self.unit}{gap}."
        )

    def _chart_names(self, figure: str, model: str, variant: str = "") -> tuple[str, str]:
        """Its file's name, and the title inside it."""
        return f"{figure} {self.system.name} {model}{variant}", f"{self.name} under “{model}”{variant}"

    def _search(self, evolutions: list[Row]) -> Iterator[Chart]:
        model, preset, ids = evolutions[0]["model"], evolutions[0]["preset"], {e["evolution_id"] for e in evolutions}
        variant = "" if preset == "default" else f", {preset} preset"
        finds = grouped(self.tables["finds"], "evolution_id")
        if fruitful := [row for row in evolutions if row["evolution_id"] in finds]:
            name, title = self._chart_names("progress", model, variant)
            caption = "Each dot is a new minimum, and the line the lowest so far. The highest tenth may be cut off."
            draw = partial(figures.progress, fruitful, finds, title, self.unit)
            yield Chart(name, "Best energy against force calls", caption, draw)
        if counts := [row for row in self.tables["connectivity"] if row["evolution_id"] in ids]:
            name, title = self._chart_names("connectivity", model, variant)
            caption = f"After relaxing, a whole cluster has all {len(self.system)} atoms in one piece."
            caption += f" The {len(ids)} evolutions are pooled." * (len(ids) > 1)
            draw = partial(figures.connectivity, counts, len(self.system), title)
            yield Chart(name, "Connectivity per generation", caption, draw)

    def _landscape(self, rows: list[Row]) -> Chart:
        most = min(MOST_MAPPED, MAPPED_ATOMS // len(self.system))
        caption = "Minima with similar spherical Bessel descriptors lie close together."
        if len(rows) > most:
            caption += f" Of {len(rows):,} it shows the lowest {most // 2:,}, and as many spread over the other ranks."
            places = [*range(most // 2), *np.linspace(most // 2, len(rows) - 1, most // 2).astype(int)]
            rows = [rows[place] for place in places]
        projection = self.projection if len(rows) >= FEWEST_FOR_UMAP else "pca"
        if self.projection == "pca":
            caption += f" For UMAP in place of principal components: {INSTALL_UMAP}"
        name, title = self._chart_names("map", rows[0]["model"])
        clusters = read_geometries(self.database, [row["structure_id"] for row in rows])
        draw = partial(figures.landscape, rows, clusters, projection, title, self.unit)
        return Chart(name, "Map of the minima", caption, draw)

    def _gallery(self, rows: list[Row]) -> Chart:
        name, title = self._chart_names("gallery", rows[0]["model"])
        clusters = read_geometries(self.database, [row["structure_id"] for row in rows])
        caption = "The first has its total energy, and the others their height above it."
        return Chart(name, "The lowest minima", caption, partial(figures.gallery, rows, clusters, title, self.unit))

    def _rank_changes(self, old: list[Row], new: list[Row]) -> Iterator[Chart]:
        model, ranked = new[0]["model"], {row["minimum_id"]: row for row in new}
        fates = {row["minimum_id"]: row for row in self.tables["fates"] if row["model"] == model}
        moves = []
        for row in old:
            fate = fates.get(row["minimum_id"])
            if fate and fate["fate"] in ("merged", "changed") and fate["ended_in"] in ranked:
                moves.append((row, ranked[fate["ended_in"]], fate["fate"]))
            elif same := ranked.get(row["minimum_id"]):
                moves.append(
                    (row, same, "single point" if not same["relaxed"] else "survived" if fate else "found by both")
                )
        if not moves:
            return
        # A minimum that rises from far down is the reason to re-rank.
        lowest_origins = {move[1]["rank"]: move for move in reversed(moves) if move[1]["rank"] <= 5}
        shown = moves[:COMPARED] + [move for move in moves[COMPARED:] if lowest_origins.get(move[1]["rank"]) is move]
        caption = (
            f"The lowest of the {len(moves):,} that both models rank. On relaxing, a minimum survives, merges with "
            "another or changes into a new one. Only ranks are compared, never the two models' energies."
        )
        name = self._chart_names("ranks", f"{old[0]['model']} {model}")[0]
        title = f"From “{old[0]['model']}” to “{model}”"
        yield Chart(name, title, caption, partial(figures.rank_changes, shown, self.name))

    def _minima(self, rows: list[Row]) -> Listing:
        for row in rows:
            row["label"] = f"{self.name}, minimum {row['minimum_id']}"
            row.update(structures=[row["structure_id"]], flags=[] if row["relaxed"] else ["single point"])
        columns = [
            Column("rank", "Rank", 0),
            Column("minimum_id", "Minimum", 0, "A minimum keeps its number under every model"),
            Column("energy", f"Energy ({self.unit})", 4),
            Column("above_lowest", f"Above the lowest ({self.unit})", 4),
            Column("shape", "Shape"),
            Column("times_reached", "Times reached", 0, "By searches under this model"),
            Column("flags", "Flags"),
            Column("model", "Model"),
        ]
        caption = "A single point is the energy at another model's geometry." * any(row["flags"] for row in rows)
        return Listing(f"Minima under “{rows[0]['model']}”", caption, columns, rows, MOST_ROWS)

    def _evolutions(self, rows: list[Row]) -> Listing:
        columns = [
            Column("evolution_id", "Evolution", 0),
            Column("model", "Model"),
            Column("preset", "Preset"),
            Column("seed", "Seed"),
            Column("best_energy", f"Lowest energy ({self.unit})", 4, "Compare only within one model"),
            Column("calls_to_best", "Force calls to reach it", 0),
            Column("force_calls", "In all", 0),
            Column("distinct_minima", "Minima", 0),
        ]
        return Listing("Evolutions", "", columns, rows, MOST_ROWS)
