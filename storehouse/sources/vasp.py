"""Read VASP's OUTCAR and vasprun.xml: the geometries through ASE, and beside them the method and the ending."""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import ase.io
import numpy as np
from ase import Atoms
from ase.io.vasp_parsers import vasp_outcar_parsers as outcar

from storehouse.sources.calculations import (
    CONVERGED,
    CUT_OFF,
    NO_SCF,
    STEP_LIMIT,
    Calculation,
    DftMethod,
    Ending,
    mesh_detail,
    spin_detail,
)
from storehouse.sources.labels import labels_in

Setting = Callable[[str], str]  # an INCAR tag's value, or "" if it is not given
_FUNCTIONALS = {"PE": "PBE", "RP": "RPBE", "RE": "revPBE", "PS": "PBEsol", "91": "PW91", "BF": "BEEF", "CA": "LDA"}
_POTCAR_FUNCTIONALS = {"PAW_PBE": "PBE", "PAW_GGA": "PW91", "PAW": "LDA"}
_DISPERSION = {"1": "D2", "10": "D2", "11": "D3", "12": "D3(BJ)", "13": "D4", "2": "TS", "20": "TS"}
# Without the eigenvalues, which take most of the time and are where ASE's reader tends to fail.
_PARTS = (outcar.Cell, outcar.PositionsAndForces, outcar.Stress, outcar.Magmoms, outcar.Magmom, outcar.Energy)


def outcar_steps(text: str, folder: Path | None = None) -> Iterator[Callable[[], Atoms]]:
    """An OUTCAR names no fixed atoms. With `folder`, ASE takes them from the CONTCAR or POSCAR there."""
    lines: Any = io.StringIO(text[: text.rfind("\n") + 1])
    lines.name = "OUTCAR"
    header = outcar.OutcarHeaderParser([outcar.SpeciesTypes(), outcar.IonsPerSpecies(), outcar.Spinpol()], folder)
    for chunk in outcar.outcarchunks(lines, outcar.OutcarChunkParser(parsers=[part() for part in _PARTS]), header):
        yield chunk.build


def read_outcar(text: str) -> Calculation:
    header, began, _ = text.partition("- Iteration")
    if not re.search(r"vasp\.\d", header[:10_000]):
        raise ValueError("it does not begin with VASP's version")
    steps = list(outcar_steps(text)) if began else []
    images = [step() for step in steps[:1] + steps[1:][-1:]]
    # Dispersion corrections announce themselves in the first step.
    settings = text.partition("FREE ENERGIE OF THE ION-ELECTRON SYSTEM")[0]

    def setting(tag: str) -> str:
        values = [value.strip() for value in re.findall(rf"{tag}(?<!\w{tag}) *= *([-+.\w ]*)", settings)]
        values = [value for value in values if tag != "METAGGA" or value[:2] not in ("T ", "F ")]
        return values[-1] if values else ""

    last_cycle = re.match(r"- Iteration *\d+\( *(\d+)\)", text[text.rfind("- Iteration") :][:40])
    return _calculation(
        images,
        len(steps),
        setting,
        re.findall(r"POTCAR: +(.*\S)", header),
        "".join(re.findall(r"generate k-points for:(.*)", header)[:1]),
        has_ended="General timing and accounting" in text,
        cycles=int(last_cycle[1]) if last_cycle else 0,
        says_converged="reached required accuracy" in text,
    )


def read_vasprun(text: str) -> Calculation:
    has_ended = "</modeling>" in text[-200:]
    header = text.partition("<calculation>")[0]
    if "<modeling>" not in header:
        raise ValueError("it has no <modeling> element")
    whole, closing, _ = text.rpartition("</calculation>")
    images: list[Atoms] = []
    if closing:
        images = list(ase.io.iread(io.StringIO(whole + closing), ":", format="vasp-xml"))
    elif 'name="initialpos"' in header:
        with suppress(Exception):  # a header that is cut off
            images = list(ase.io.iread(io.StringIO(header), ":", format="vasp-xml"))
    steps = [atoms for atoms in images if atoms.calc is not None and "energy" in atoms.calc.results]

    def setting(tag: str) -> str:
        found = re.search(rf'name="{"(?:ENCUT|ENMAX)" if tag == "ENCUT" else tag}"[^>]*>([^<]*)<', header)
        return found[1].strip() if found else ""

    return _calculation(
        steps or images[:1],
        len(steps),
        setting,
        re.findall(r"<c> *((?:PAW|US)[^<]*?) *</c></rc>", header),
        setting("divisions"),
        has_ended=has_ended,
        cycles=whole.rpartition("<calculation>")[2].count("<scstep>"),
    )


def _word(setting: Setting, tag: str) -> str:
    return (setting(tag).split() or [""])[0].upper()


def _number(setting: Setting, tag: str, default: float = 0.0) -> float:
    try:
        return float(_word(setting, tag))
    except ValueError:
        return default


def _is_on(setting: Setting, tag: str) -> bool:
    return _word(setting, tag).lstrip(".").startswith("T")


def _calculation(
    images: list[Atoms],
    steps: int,
    setting: Setting,
    potcars: list[str],
    mesh: str,
    has_ended: bool,
    cycles: int,
    says_converged: bool | None = None,
) -> Calculation:
    method = vasp_method(setting, images[0], potcars, mesh.split()) if images else None
    limit, algorithm = int(_number(setting, "NSW")), int(_number(setting, "IBRION", -1))
    threshold = _number(setting, "EDIFFG", 10 * _number(setting, "EDIFF", 1e-4))
    relaxes = limit > 0 and algorithm in (1, 2, 3)
    aim = f"forces under {-threshold:g} eV/Å" if threshold < 0 else f"energy changes under {threshold:g} eV"

    ending: Ending | None
    if algorithm >= 5 or (algorithm == 0 and limit > 1) or _number(setting, "IMAGES"):
        ending = Ending("other", "it is molecular dynamics, a band or a vibrational analysis")
    elif not (has_ended or says_converged) or not steps:
        ending = CUT_OFF
    elif cycles >= _number(setting, "NELM", 60) > 1:
        ending = NO_SCF
    elif not relaxes:
        ending = None
    else:
        if says_converged is None:  # vasprun.xml does not say
            forces = np.linalg.norm(images[-1].get_forces(), axis=1)
            says_converged = forces.max() <= -threshold * 1.001 if threshold < 0 else steps < limit
        ending = (
            CONVERGED if says_converged else STEP_LIMIT if steps >= limit else Ending("unconverged", "it was stopped")
        )
    rule = f"{aim} within {limit} steps" if relaxes else None
    return Calculation(
        images, steps, method, ending, rule, labels=labels_in(f"{setting('POSCAR')} {setting('SYSTEM')}")
    )


def vasp_method(setting: Setting, atoms: Atoms, potcars: list[str], mesh: Any) -> DftMethod | None:
    """`potcars` are titles such as `PAW_PBE Pt_pv 06Sep2000`, in the order of the species."""
    symbols = atoms.get_chemical_symbols()
    titles = [" ".join(title.split()) for title in potcars if len(title.split()) > 1]
    species = [re.split(r"[^A-Za-z]", title.split()[1])[0] for title in titles]
    gga, meta = _word(setting, "GGA").strip("-"), _word(setting, "METAGGA").strip("-")
    functional = _FUNCTIONALS.get(gga, gga) or (_POTCAR_FUNCTIONALS.get(titles[0].split()[0]) if titles else None)
    if meta not in ("", "F", "T", "NONE"):
        functional = meta
    if not functional or not _number(setting, "ENCUT"):
        return None
    if _is_on(setting, "LUSE_VDW"):
        functional += "-vdW"
    if _is_on(setting, "LHFCALC"):
        functional += f" hybrid {_number(setting, 'AEXX', 0.25):g}/{_number(setting, 'HFSCREEN'):g}"
    if dispersion := int(_number(setting, "IVDW")):
        functional += "-" + _DISPERSION.get(str(dispersion), f"IVDW{dispersion}")
    if _is_on(setting, "LSOL"):
        functional += " solvated"
    details = spin_detail(symbols, _number(setting, "ISPIN") == 2 or _is_on(setting, "LNONCOLLINEAR"))
    details |= {f"pseudopotential of {symbol}": title for symbol, title in zip(species, titles, strict=True)}
    species = species or list(dict.fromkeys(symbols))
    strengths = re.findall(r"-?\d+\.?\d*", setting("LDAUU")) if _word(setting, "LDAU").lstrip(".")[:1] != "F" else []
    details |= {f"U of {symbol}": "0" for symbol in symbols}
    details |= {f"U of {symbol}": f"{float(value):g}" for symbol, value in zip(species, strengths, strict=False)}
    return DftMethod("VASP", functional, round(_number(setting, "ENCUT"), 1), details | mesh_detail(atoms, mesh))
