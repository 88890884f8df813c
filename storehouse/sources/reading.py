"""Read structures from whatever ASE reads, or from `ase.Atoms` in memory."""

import io
import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any

import ase.io
from ase import Atoms
from ase.io.formats import PEEK_BYTES, UnknownFileTypeError, filetype, get_ioformat, string2index

from storehouse.errors import InputError
from storehouse.hashing import content_key
from storehouse.records import Frame, Skip, Source
from storehouse.sources import espresso, structure_tables, vasp
from storehouse.sources.atoms import to_frame
from storehouse.sources.databases import atoms_of, database_rows
from storehouse.sources.given import Structures, input_name
from storehouse.sources.limits import check_count
from storehouse.sources.packing import File, reading

Entry = Callable[[], Atoms]  # parses one frame, so that frames can be counted or passed over cheaply
DFT_OUTPUT = ("vasp-out", "vasp-xml", "espresso-out", "gpaw-out", "aims-output", "castep-castep")


@dataclass(frozen=True)
class Input:
    source: Source
    name: str
    entries: Callable[[], Iterable[Entry]]
    selection: str | None = None  # ASE's index

    @cached_property
    def indices(self) -> range:
        """Of the chosen frames. Finding them takes a pass over the input."""
        every = range(sum(1 for _ in self.entries()))
        try:
            chosen = every[string2index(self.selection or ":")]  # type: ignore[index]
        except (IndexError, ValueError):
            raise InputError(f"{self.name} has {len(every):,} frames, so there is no frame {self.selection}") from None
        return chosen if isinstance(chosen, range) else range(chosen, chosen + 1)

    @property
    def frames(self) -> Iterator[Frame | Skip]:
        """Read as they are asked for. One that cannot be used comes as a Skip."""
        entries: Iterable[tuple[int, Entry]] = enumerate(self.entries())
        if self.selection:
            chosen = self.indices
            entries = (pair for pair in entries if pair[0] in chosen)
            entries = entries if chosen.step > 0 else reversed(list(entries))
        index = None
        for index, entry in entries:
            try:
                yield to_frame(parsed(entry), index)
            except InputError as error:
                yield Skip(f"{self.name}, frame {index}", str(error))
        if index is None:
            raise InputError(f"{self.name} holds no structures")


def parsed(entry: Entry) -> Atoms:
    with reading("it", "a structure"):
        return entry()


def open_structures(structures: Structures, stage: str, file_format: str | None = None) -> Input:
    """A path may end in ASE's `@index`. Without one, a DFT run gives its first or last step, by `stage`."""
    if not isinstance(structures, str | os.PathLike):
        return _in_memory([structures] if isinstance(structures, Atoms) else list(structures))
    path, selection = Path(structures).expanduser(), None
    if not os.path.exists(path) and (selected := re.fullmatch(r"(.+)@(-?\d+|(-?\d*:){1,2}-?\d*)", str(path))):  # noqa: PTH110
        path, selection = Path(selected[1]), selected[2]
    file = File.at(path)
    if file.is_archive:
        raise InputError(f"{path} is an archive, which `ingest runs` reads")
    file_format = file_format or format_of(file, file.head(PEEK_BYTES))
    source = file.source(file_format or "")
    if not (file_format and _is_readable(file_format)):
        raise InputError(f"{path} is in no format that ASE reads. If it is, name that with --format")
    if selection is None and file_format in DFT_OUTPUT:
        selection = "0" if stage == "initial" else "-1"
    return Input(source, str(path), partial(entries_of, file, file_format), selection)


def _in_memory(images: list[Atoms]) -> Input:
    for index, atoms in enumerate(images):
        if not isinstance(atoms, Atoms):
            kind = type(atoms).__name__
            raise InputError(f"item {index} is a {kind}, not ase.Atoms; pass paths as separate arguments")
    energies = [getattr(atoms.calc, "results", {}).get("energy") for atoms in images]
    key = content_key(*(atoms.positions.tobytes() for atoms in images), [str(energy) for energy in energies])
    return Input(Source(key, "Python", "ase.Atoms"), input_name(images), lambda: map(_given, images))


def _given(atoms: Atoms) -> Entry:
    return lambda: atoms


def format_of(file: File, head: bytes) -> str | None:
    """ASE's name for the format, from the file's name and first bytes."""
    if espresso.SIGNATURE.encode() in head:
        return "espresso-out"
    if re.match(rb"\W*vasp\.\d", head) and b"POTCAR:" in head:
        return "vasp-out"
    if re.search(rb"<modeling>\s*<(generator|kpoints)>", head[:500]):
        return "vasp-xml"
    if head.startswith(b"SQLite format 3"):
        return "db"
    if (suffix := Path(file.bare_name).suffix.lower()[1:]) in structure_tables.FORMATS:
        return suffix
    stream: Any = io.BytesIO(head or b"\n")
    # Under the null device, no name is taken for a folder or a database server's address.
    stream.name = f"{os.devnull}/{file.bare_name}"
    try:
        found = filetype(stream)
    except UnknownFileTypeError:
        return None
    # ASE takes any .out for Quantum ESPRESSO's and any .log for Gaussian's.
    is_guess = (found, suffix) == ("espresso-out", "out") or (
        found == "gaussian-out" and b"Entering Gaussian" not in head
    )
    return None if is_guess else found


def _is_readable(file_format: str) -> bool:
    try:
        return file_format in structure_tables.FORMATS or (
            get_ioformat(file_format).can_read and file_format not in ("postgresql", "mysql")
        )
    except UnknownFileTypeError:
        return False


def entries_of(file: File, file_format: str) -> Iterator[Entry]:
    """A fault that ends the reading names the frame where it came up."""
    entries, count = _entries(file, file_format), 0
    while True:
        with reading(f"{file.name}, from frame {count} on," if count else file.name, file_format):
            entry = next(entries, None)
        if entry is None:
            return
        count += 1
        yield entry


def _entries(file: File, file_format: str) -> Iterator[Entry]:
    if file_format in ("db", "json"):
        yield from (partial(atoms_of, row) for row in database_rows(file, file_format))
    elif file_format in structure_tables.FORMATS:
        yield from structure_tables.read_entries(file, file_format)
    elif file_format in ("extxyz", "xyz"):
        with file.text() as lines:
            yield from (partial(_xyz_frame, block, file_format) for block in _xyz_blocks(lines))
    elif file_format == "espresso-out":
        yield from (_given(atoms) for run in espresso.read_log(output_text(file)) for atoms in run.images)
    elif file_format == "vasp-out":
        yield from vasp.outcar_steps(output_text(file), file.path and file.path.parent)
    elif not get_ioformat(file_format).acceptsfd:
        if file.path is None:
            raise InputError(f"{file.name} is in an archive, and ASE reads {file_format} only from a file of its own")
        yield from map(_given, ase.io.iread(file.location, ":", format=file_format, do_not_split_by_at_sign=True))
    elif get_ioformat(file_format).isbinary:
        # These readers seek, which takes quadratic time in a compressed stream.
        with (file.holding(file.read()) if file.compression else file).open() as stream:
            yield from map(_given, ase.io.iread(stream, ":", format=file_format))
    else:
        with file.text("latin-1" if file_format in DFT_OUTPUT else "utf-8-sig") as text:
            yield from map(_given, ase.io.iread(text, ":", format=file_format))


def output_text(file: File) -> str:
    """Fortran writes bytes in no particular encoding, and Latin-1 takes them all."""
    return io.TextIOWrapper(io.BytesIO(file.read()), encoding="latin-1").read()


def _xyz_blocks(lines: Iterator[str]) -> Iterator[list[str]]:
    """The lines of each frame. ASE's own pass over them seeks once per frame, and fails as a whole."""
    block: list[str] = []
    for line in lines:
        if block and line.lstrip().startswith("VEC"):
            block.append(line)
        elif line.strip():
            if block:
                yield block
            if not line.strip().isdecimal():
                raise ValueError(f"a frame begins with its number of atoms, not with {line.strip()[:40]!r}")
            block = [line, *islice(lines, int(line) + 1)]
    if block:
        yield block


def _xyz_frame(block: list[str], file_format: str) -> Atoms:
    check_count(count := int(block[0]))
    if len(block) < count + 2:
        raise InputError(f"it is cut short: it has {max(len(block) - 2, 0):,} of its {count:,} atoms")
    if not block[-1].endswith("\n") and count > 1:
        if len(block[-1].split()) < min(len(line.split()) for line in block[2:-1]):
            raise InputError("it is cut short in its last line")
        if _decimals(block[-1]) < min(map(_decimals, block[2:-1])) > 4:
            raise InputError("it is cut short in its last number")
    return next(get_ioformat(file_format).read(io.StringIO("".join(block)), slice(None)))


def _decimals(line: str) -> int:
    return len(line.split()[-1].partition(".")[2])
