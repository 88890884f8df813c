"""Choose what goes into a report, and write its files."""

import json
import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from storehouse.errors import InputError
from storehouse.files import replacing
from storehouse.geometry.clusters import System
from storehouse.progress import progress_bar
from storehouse.records import Model
from storehouse.report.clusters import cluster_sections
from storehouse.report.descriptors import chosen_projection
from storehouse.report.exhibits import read_exhibits
from storehouse.report.models import model_sections
from storehouse.report.page import Picture, render_page
from storehouse.report.parts import Section
from storehouse.report.reading import Tables, read_tables
from storehouse.report.screens import screen_sections
from storehouse.report.style import render
from storehouse.report.viewer import installed_viewer
from storehouse.store.database import Database
from storehouse.vocabulary import FIGURE_FORMATS, PROJECTIONS, TOPICS
from storehouse.wording import counted


@dataclass(frozen=True)
class ReportRequest:
    out: Path
    title: str | None
    topics: Sequence[str]
    models: Sequence[tuple[str, Model]]
    systems: Sequence[str]
    figures: Path | None
    formats: Sequence[str]
    projection: str
    force: bool

    def __post_init__(self) -> None:
        if self.out.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"A report's name ends in .html, unlike {self.out}. For pictures, pass --figures FOLDER.")
        if self.formats and not self.figures:
            raise InputError("--format is that of the separate figures. Name their folder with --figures.")
        if self.systems and self.topics and "clusters" not in self.topics:
            raise InputError("--system chooses among clusters, which --only leaves out.")
        if self.figures and self.figures.exists() and not self.figures.is_dir():
            raise InputError(f"--figures takes a folder, and {self.figures} is a file.")
        for noun, given, known in (
            ("topic", self.topics, TOPICS),
            ("figure format", self.formats, FIGURE_FORMATS),
            ("projection", [self.projection], PROJECTIONS),
        ):
            if unknown := [name for name in given if name not in known]:
                raise InputError(f"There is no {noun} {unknown[0]!r}. Choose from: {', '.join(known)}.")


@dataclass(frozen=True)
class WrittenReport:
    path: Path
    sections: list[str]  # their titles
    figures: list[Path]  # the separate files

    def __str__(self) -> str:
        lines = [f"Reported: {'; '.join(self.sections)}"]
        if self.figures:
            lines.append(f"Figures: {counted(len(self.figures), 'files')} in {self.figures[0].parent}")
        return "\n".join([*lines, f"Report: {self.path}"])


def write_report(database: Database, request: ReportRequest, progress: bool) -> WrittenReport:
    database.check_output(request.out, request.force)
    sections = build_sections(database, request)
    ids = [i for s in sections for listing in s.listings for row in listing.rows for i in row.get("structures", ())]
    viewer = installed_viewer() if ids else None
    formats = list(dict.fromkeys(request.formats or FIGURE_FORMATS[:1])) if request.figures else []

    pictures: list[list[Picture]] = []
    figures: dict[Path, bytes] = {}
    stems: set[str] = set()
    with progress_bar("Drawing", sum(len(section.charts) for section in sections), " figures", progress) as bar:
        for section in sections:
            pictures.append([])
            for chart in section.charts:
                stem, drawn = _new_stem(chart.name, stems), render(chart, sorted({"svg", *formats}))
                pictures[-1].append(Picture(stem, drawn["svg"]))
                figures |= {request.figures / f"{stem}.{kind}": drawn[kind] for kind in formats if request.figures}
                bar.update()
    page = render_page(request.title or _title(sections), sections, pictures, read_exhibits(database, ids), viewer)

    for path in figures:
        database.check_output(path, request.force)
    for path, content in (figures | {request.out: page.encode(errors="replace")}).items():
        with replacing(path) as partial:
            partial.write_bytes(content)
    return WrittenReport(request.out, [section.title for section in sections], list(figures))


def build_sections(database: Database, request: ReportRequest) -> list[Section]:
    projection = chosen_projection(request.projection)
    topics = request.topics or (["clusters"] if request.systems else TOPICS)
    tables = read_tables(database, topics)
    if request.systems:
        _keep_systems(tables, [System.named(system).name for system in request.systems])
    if request.models:
        _keep_models(tables, request.models)
    sections = [
        *(screen_sections(tables) if "screens" in topics else ()),
        *(cluster_sections(database, tables, projection) if "clusters" in topics else ()),
        *(model_sections(tables, bool(request.models)) if "models" in topics else ()),
    ]
    if not sections:
        under = f" under {', '.join(name for name, _ in request.models)}" * bool(request.models)
        raise InputError(
            f"The store has no {' or '.join(topics)} to report{under}. Add some with `screen`, `evolve` or `train`."
        )
    return sections


def _keep(tables: Tables, column: str, values: Collection[str]) -> None:
    for name, rows in tables.items():
        tables[name] = [row for row in rows if column not in row or row[column] in values]


def _keep_systems(tables: Tables, systems: Sequence[str]) -> None:
    known = sorted({row["system"] for row in tables["minima"] + tables["evolutions"]})
    if unknown := [system for system in systems if system not in known]:
        raise InputError(f"The store has no ranked minima of {unknown[0]}. It has: {', '.join(known) or 'none'}.")
    _keep(tables, "system", systems)


def _keep_models(tables: Tables, models: Sequence[tuple[str, Model]]) -> None:
    """By hash, since the views know a model by its first name alone. A shipped model or a file may not be stored."""
    stored = {row["key"]: row for row in tables["models"]}
    given = {
        model.key: {"name": name, "kind": model.kind, "key": model.key, "parent": None}
        | {"training": json.dumps(model.training)}
        for name, model in models
    }
    tables["models"] = [stored.get(key, row) for key, row in given.items()]
    _keep(tables, "model", {stored[key]["name"] for key in given if key in stored})


def _new_stem(name: str, taken: set[str]) -> str:
    """A file name that is safe, and distinct even where letter case is ignored."""
    stem = "-".join(re.findall(r"[A-Za-z0-9]+", unicodedata.normalize("NFKD", name)))[:80]
    stem = next(each for each in numbered(stem) if each.lower() not in taken)
    taken.add(stem.lower())
    return stem


def numbered(stem: str) -> Iterator[str]:
    """Names to try in turn."""
    yield stem
    yield from (f"{stem}-{copy}" for copy in count(2))


def _title(sections: Sequence[Section]) -> str:
    names = {"screens": "catalyst screening", "clusters": "cluster search"}
    topics = {section.topic for section in sections}
    return (" and ".join(name for topic, name in names.items() if topic in topics) or "models").capitalize()
