"""A section for each model that gave adsorption energies."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

from storehouse.errors import InputError
from storehouse.report import screen_figures as figures
from storehouse.report.parts import Chart, Column, Listing, Row, Section, formula, grouped, number
from storehouse.report.reading import Tables
from storehouse.report.screen_figures import Scale
from storehouse.surfaces.bulks import Alloy
from storehouse.vocabulary import NOT_ASSESSED
from storehouse.wording import counted

MOST_ROWS = 2500
_SLAB = [Column("name", "Alloy"), Column("facet", "Facet"), Column("top", "Top layer")]
_RANK = Column("rank", "Rank", 0)
_SPREAD = Column("uncertainty", "±", 2, "One standard deviation")
_ORIGIN = [Column("flags", "Flags"), Column("model", "Model")]
_ORR = [
    Column("limiting_potential", "Limiting potential (V)", 2),
    _SPREAD,
    Column("step", "Limiting step"),
    Column("d_oh", "ΔOH (eV)", 2, "OH binding against Pt(111); negative is stronger"),
    Column("d_o", "ΔO (eV)", 2, "O binding against Pt(111); negative is stronger"),
    Column("dft_d_o", "ΔO by DFT (eV)", 2, "Published, against the same method's Pt(111)"),
]
_DFT = Column("dft_energy", "By DFT (eV)", 2, "The lowest published adsorption energy")
_BINDING = [Column("site", "Site"), Column("energy", "Adsorption energy (eV)", 2)]
_FLAGS = {
    "extrapolated": " An extrapolated energy is of an adsorbate that the model never saw with one of these elements.",
    "sites_flagged": " Where sites are left out, their structures are flagged, and the slab may bind more strongly.",
}


def screen_sections(tables: Tables) -> Iterator[Section]:
    best, orr, her, lines, missing = (
        grouped(tables[name], "model") for name in ("best", "orr", "her", "scaling", "missing")
    )
    for model in tables["models"]:
        name, rows = model["name"], best.get(model["name"], [])
        if not rows and name not in missing:
            continue
        section = Section("screens", f"Surfaces under the model “{name}”")
        by_adsorbate = grouped(_labelled(rows), "adsorbate")
        lowest = {(row["slab_id"], row["adsorbate"]): row for row in rows}
        if name in orr:
            _oxygen_reduction(section, _labelled(orr[name]), lowest)
        if name in lines:
            section.charts.insert(1, _scaling(by_adsorbate["O"], lowest, lines[name]))  # after any volcano
            if name not in orr:
                section.cautions.append(
                    f"There is no volcano, because “{name}” has no O and OH on Pt(111) to refer to."
                )
        if name in her:
            _hydrogen_evolution(section, _labelled(her[name]), lowest)
        ranked = {(row["slab_id"], adsorbate) for row in orr.get(name, []) for adsorbate in ("O", "OH")}
        for adsorbate, own in by_adsorbate.items():
            if adsorbate != "H" and any((row["slab_id"], adsorbate) not in ranked for row in own):
                _binding(section, own)
        if name in missing:
            section.cautions.append(_left_out(missing[name], lowest))
        section.findings = section.findings or ["Nothing is ranked, because every structure is flagged."]
        if model["kind"] == "sites":
            section.cautions.append(
                f"“{name}” predicts from the alloy and the site, not from a geometry. It imitates {model['method']}."
            )
        elif any(row["stage"] == "generated" for row in rows):
            section.cautions.append("Energies of generated structures are single points, and lie above relaxed ones.")
        section.cautions.append(NOT_ASSESSED)
        yield section


def _left_out(missing: list[Row], lowest: dict[tuple[int, str], Row]) -> str:
    sites = counted(sum(row["count"] for row in missing), "sites")
    absent = {row["slab_id"] for row in missing if (row["slab_id"], row["adsorbate"]) not in lowest}
    slabs = f", and with them {counted(len(absent), 'whole surfaces')} from a ranking" * bool(absent)
    return f"Flagged structures leave out {sites}{slabs}. `storehouse refine --flagged` relaxes them."


def _labelled(rows: list[Row]) -> list[Row]:
    """Each gets the shortest `label` that tells its slab from the others, and its `flags`."""
    slabs = {row["slab_id"]: (row["alloy"], row["facet"], row["termination"]) for row in rows}
    faces, twins = Counter(slab[:2] for slab in set(slabs.values())), Counter(slabs.values())
    has_facets = len({facet for _, facet in faces}) > 1
    for row in rows:
        slab = slabs[row["slab_id"]]
        row["name"], row["top"] = formula(row["alloy"]), row["termination"] and formula(row["termination"])
        row["label"] = row["name"] + f"({row['facet']})" * bool(has_facets and row["facet"])
        row["label"] += f", {row['top']} top" * bool(faces[slab[:2]] > 1 and row["top"])
        row["label"] += f", slab {row['slab_id']}" * (twins[slab] > 1)
        flags = {
            "reference": row.get("reference_slab_id") == row["slab_id"],
            "extrapolated": row["extrapolated"],
            f"{counted(row['sites_flagged'], 'sites')} left out": row["sites_flagged"],
        }
        row["flags"] = [flag for flag, holds in flags.items() if holds]
    return rows


def _listing(title: str, caption: str, columns: Sequence[Column], rows: list[Row]) -> Listing:
    for rank, row in enumerate(rows, start=1):
        row["rank"] = rank
    methods = sorted({row["dft_method"] for row in rows} - {None})
    if methods == [rows[0]["model"]]:  # nothing to compare
        columns = [column for column in columns if not column.key.startswith("dft_")]
    elif len(methods) == 1:
        caption += f" DFT is {methods[0]}."
    else:
        columns = [*columns, Column("dft_method", "DFT method")]
    caption += "".join(meaning for flag, meaning in _FLAGS.items() if any(row[flag] for row in rows))
    return Listing(title, caption, [_RANK, *_SLAB, *columns, *_ORIGIN], rows, MOST_ROWS)


def _oxygen_reduction(section: Section, rows: list[Row], lowest: dict[tuple[int, str], Row]) -> None:
    model, first = rows[0]["model"], rows[0]
    for row in rows:
        row["step"] = figures.step_name(row["limiting_step"])
        row["structures"] = [lowest[row["slab_id"], adsorbate]["structure_id"] for adsorbate in ("OH", "O")]
    finding = (
        f"{first['label']} ranks first of {counted(len(rows), 'surfaces')} for oxygen reduction, with a limiting "
        f"potential of {number(first['limiting_potential'], 2, first['uncertainty'])} V"
        f"{_doubt(first)}. Pt(111) has {figures.PLATINUM:.2f} V by construction."
    )
    section.findings.append(finding + _rivals(rows, [-row["limiting_potential"] for row in rows]))
    if first["extrapolated"]:
        section.findings.append(_without_extrapolation(rows))
    if first["uncertainty"] is not None:
        section.cautions.append(
            "Pt(111)'s own O and OH are predictions too. Their error is in each uncertainty, and shifts all rows alike."
        )
    caption = (
        "The highest potential at which all four steps run downhill. The line is the limit that OH binding sets; "
        f"points under it are held back by O. {_bars(first)}"
    )
    section.charts.append(
        Chart(f"volcano {model}", "Oxygen reduction volcano", caption, partial(figures.volcano, rows, model))
    )
    section.charts += _heat_maps(rows, Scale("limiting_potential", "Limiting potential (V)", "viridis", 0), "ORR")
    caption = "Each slab's lowest O and OH, as shifts from Pt(111) under the same model."
    section.listings.append(_listing("Candidates for oxygen reduction", caption, _ORR, rows))


def _without_extrapolation(rows: list[Row]) -> str:
    sound = [row for row in rows if not row["extrapolated"]]
    if not sound:
        return "All of them are extrapolated."
    potential = number(sound[0]["limiting_potential"], 2, sound[0]["uncertainty"])
    return f"Of the {len(sound):,} without extrapolation, {sound[0]['label']} ranks first, at {potential} V."


def _doubt(row: Row) -> str:
    return " (extrapolated)" * row["extrapolated"]


def _bars(row: Row) -> str:
    return "This model gives no uncertainty." if row["uncertainty"] is None else "Bars are one standard deviation."


def _rivals(rows: Sequence[Row], losses: Sequence[float]) -> str:
    """How many the ranking cannot tell from the first."""
    close = sum(
        loss - losses[0] < max(rows[0]["uncertainty"] or 0, row["uncertainty"] or 0)
        for row, loss in zip(rows[1:], losses[1:], strict=True)
    )
    return f" {counted(close, 'others are')} within one standard deviation of the first." * bool(close)


def _scaling(oxygen: list[Row], lowest: dict[tuple[int, str], Row], lines: list[Row]) -> Chart:
    pairs = [
        o
        | {"e_o": o["energy"], "u_o": o["uncertainty"], "e_oh": oh["energy"], "u_oh": oh["uncertainty"]}
        | {"extrapolated": o["extrapolated"] or oh["extrapolated"]}
        for o in oxygen
        if (oh := lowest.get((o["slab_id"], "OH")))
    ]
    model = oxygen[0]["model"]
    caption = "Each slab's lowest energies against H₂O and H₂, with a least-squares line per facet."
    return Chart(f"scaling {model}", "O and OH scaling", caption, partial(figures.scaling, pairs, lines, model))


def _hydrogen_evolution(section: Section, rows: list[Row], lowest: dict[tuple[int, str], Row]) -> None:
    model, first = rows[0]["model"], rows[0]
    for row in rows:
        own = lowest[row["slab_id"], "H"]
        row.update(structures=[own["structure_id"]], dft_method=own["dft_method"])
    section.findings.append(
        f"{first['label']} ranks first of {counted(len(rows), 'surfaces')} for hydrogen evolution, with a free energy "
        f"of H of {number(first['free_energy'], 2, first['uncertainty'])} eV{_doubt(first)}."
        + _rivals(rows, [abs(row["free_energy"]) for row in rows])
    )
    caption = f"The surfaces that bind H nearest to thermoneutral. {_bars(first)}"
    section.charts.append(
        Chart(f"hydrogen {model}", "Hydrogen evolution", caption, partial(figures.hydrogen_ranking, rows, model))
    )
    section.charts += _heat_maps(rows, Scale("free_energy", "Free energy of H (eV)", "RdBu", reach=0.6), "HER")
    columns = [Column("free_energy", "Free energy of H (eV)", 2), _SPREAD, *_BINDING, _DFT]
    caption = "The free energy adds zero-point energy and entropy to each slab's lowest adsorption energy."
    section.listings.append(_listing("Candidates for hydrogen evolution", caption, columns, rows))


def _binding(section: Section, rows: list[Row]) -> None:
    adsorbate, first = formula(rows[0]["adsorbate"]), rows[0]
    for row in rows:
        row["structures"] = [row["structure_id"]]
    if not section.findings:
        section.findings.append(
            f"Of {counted(len(rows), 'surfaces')}, {first['label']} binds {adsorbate} most strongly, "
            f"at {number(first['energy'], 2, first['uncertainty'])} eV{_doubt(first)}."
        )
    section.charts += _heat_maps(rows, Scale("energy", f"{adsorbate} adsorption energy (eV)", "cividis"), adsorbate)
    caption = "Each slab's lowest unflagged energy, against H₂, H₂O, CH₄, N₂ and H₂S."
    section.listings.append(_listing(f"Binding of {adsorbate}", caption, [*_BINDING, _SPREAD, _DFT], rows))


def _heat_maps(rows: list[Row], scale: Scale, subject: str) -> Iterator[Chart]:
    for facet, own in grouped(rows, "facet").items():
        cells: dict[Alloy, Row] = {}
        for row in own:
            with suppress(InputError):  # only ordered binary alloys have a place
                cells.setdefault(Alloy.parse(row["alloy"]), row)
        if not facet or sum(alloy.prototype != "A1" for alloy in cells) < 2:
            continue
        model, heading = own[0]["model"], f"{subject} on ({facet})"
        caption = "Pure metals lie on the diagonal, and an alloy with several slabs shows its first in the table."
        draw = partial(figures.heat_map, cells, scale, f"{heading} under “{model}”")
        yield Chart(f"pairs {subject} {facet} {model}", f"{heading}, by element pair", caption, draw)
