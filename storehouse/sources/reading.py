"""Read structures from whatever ASE reads, or from `ase.Atoms` in memory."""

import hashlib
import os
import re
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import ase.db
import ase.io
from ase import Atoms
from ase.db.row import AtomsRow
from ase.io.formats import filetype, get_compression, get_ioformat, open_with_compression, string2index

from storehouse.errors import InputError, StorehouseError
from storehouse.hashing import content_key
from storehouse.records import Frame, Skip, Source
from storehouse.sources.atoms import to_frame
from storehouse.sources.given import Structures

LARGEST_UNPACKED = 2 * 2**30  # bytes; the JSON of MamunHighT2019 has 95 MB
_DFT_RUNS = ("vasp-out", "vasp-xml", "espresso-out", "gpaw-out", "aims-output", "castep-castep")


@dataclass(frozen=True)
class Input:
    """Frames are read as they are asked for. One that cannot be used comes as a Skip."""

    source: Source
    frames: Iterator[Frame | Skip]


@contextmanager
def reading(path: Path, what: str) -> Iterator[None]:
    """Parsers fail with every kind of exception; report each as a fault of the file."""
    try:
        yield
    except (StorehouseError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"{path} cannot be read as {what} ({type(error).__name__}: {error})") from error


def file_source(path: Path, file_format: str) -> Source:
    if not path.is_file():
        raise InputError(f"{path} is a folder, not a file" if path.is_dir() else f"{path} does not exist")
    if not path.stat().st_size:
        raise InputError(f"{path} is empty")
    with reading(path, "a file"), path.open("rb") as file:
        return Source(hashlib.file_digest(file, "sha256").hexdigest()[:32], str(path.absolute()), file_format)


def open_structures(structures: Structures, stage: str, file_format: str | None = None) -> Input:
    """A path may end in ASE's `@index`. Without one, a DFT run gives its first or last step, by `stage`."""
    if not isinstance(structures, str | os.PathLike):
        frames = list(_frames(enumerate([structures] if isinstance(structures, Atoms) else structures), "Atoms"))
        content = (part for f in frames if isinstance(f, Frame) for part in (f.structure.positions.tobytes(), f.energy))
        return Input(Source(content_key(*content), "Python", "ase.Atoms"), iter(frames))
    path, index = Path(structures).expanduser(), None
    if not path.exists() and (selected := re.fullmatch(r"(.+)@(-?\d+|(-?\d*:){1,2}-?\d*)", str(path))):
        path, index = Path(selected[1]), selected[2]
    source = file_source(path, "")
    with reading(path, "structures; name its format with --format"):
        # An absolute name cannot be taken for a database server's URL.
        file_format = file_format or filetype(source.location)
        get_ioformat(file_format)
    if index is None and file_format in _DFT_RUNS:
        index = "0" if stage == "initial" else "-1"
    images = enumerate(_images(path, file_format))
    return Input(
        replace(source, format=file_format),
        _frames(_chosen(images, index, path) if index else images, str(path)),
    )


def _chosen(images: Iterable[tuple[int, Atoms]], index: str, path: Path) -> Iterator[tuple[int, Atoms]]:
    everything = list(images)
    try:
        picked = everything[string2index(index)]  # type: ignore[index]
    except (IndexError, ValueError):
        raise InputError(f"{path} has {len(everything):,} frames, so there is no frame {index}") from None
    yield from picked if isinstance(picked, list) else [picked]


def _frames(images: Iterable[tuple[int, Atoms]], name: str) -> Iterator[Frame | Skip]:
    index = -1
    for index, atoms in images:
        if not isinstance(atoms, Atoms):
            raise InputError(
                f"item {index} is a {type(atoms).__name__}, not ase.Atoms; pass paths as separate arguments"
            )
        try:
            yield to_frame(atoms, index)
        except InputError as error:
            yield Skip(f"{name}, frame {index}", str(error))
    if index < 0:
        raise InputError(f"{name} holds no structures")


def _images(path: Path, file_format: str) -> Iterator[Atoms]:
    with reading(path, file_format), unpacked(path) as plain:
        name = str(plain.absolute())
        if file_format in ("db", "json"):
            yield from (atoms for _, atoms in database_rows(name, file_format))
        elif file_format in ("extxyz", "xyz", "vasp"):
            # People edit these by hand, and Windows editors add a byte-order mark.
            with plain.open(encoding="utf-8-sig") as text:
                yield from ase.io.iread(text, ":", format=file_format)
        else:
            yield from ase.io.iread(name, ":", format=file_format, do_not_split_by_at_sign=True)


def open_read_only(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)


def table_names(connection: sqlite3.Connection) -> set[str]:
    return {row[0] for row in connection.execute("SELECT name FROM sqlite_master")}


def database_rows(name: str, file_format: str) -> Iterator[tuple[AtomsRow, Atoms]]:
    """The rows of an ASE database, with the keys and data that `ase.io` drops as `info`."""
    if file_format == "db":
        # ASE would add its own tables to any other database.
        with closing(open_read_only(Path(name))) as connection:
            if "systems" not in table_names(connection):
                raise InputError(f"{name} is not an ASE database")
    for row in ase.db.connect(name, type=file_format, use_lock_file=False).select():
        atoms = row.toatoms()
        atoms.info = dict(row.data) | row.key_value_pairs
        yield row, atoms


@contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """`path`, or a plain copy if it is compressed. ASE seeks once per frame, which is quadratic in gzip."""
    name, compression = get_compression(path.name)
    if compression is None:
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        plain = Path(folder) / name
        with open_with_compression(str(path), "rb") as packed, plain.open("wb") as copy:
            while block := packed.read(2**20):
                if copy.tell() + len(block) > LARGEST_UNPACKED:
                    raise InputError(f"{path} unpacks to more than the limit of {LARGEST_UNPACKED // 2**30} GB")
                copy.write(block)
        yield plain
