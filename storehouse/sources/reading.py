"""Read structures from whatever ASE reads, or from `ase.Atoms` in memory."""

import hashlib
import os
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import ase.db
import ase.io
from ase import Atoms
from ase.db.row import AtomsRow
from ase.io.formats import filetype, get_compression, get_ioformat, open_with_compression

from storehouse.errors import InputError, StorehouseError
from storehouse.records import Frame, Skip, Source
from storehouse.sources.atoms import to_frame

Structures = str | os.PathLike[str] | Atoms | Iterable[Atoms]
LARGEST_UNPACKED = 2 * 2**30  # bytes; the JSON of MamunHighT2019 has 95 MB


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


def open_structures(structures: Structures, file_format: str | None = None) -> Input:
    if not isinstance(structures, str | os.PathLike):
        images = [structures] if isinstance(structures, Atoms) else structures
        return Input(Source(uuid.uuid4().hex, "Python", "ase.Atoms"), _frames(images, "Atoms"))
    path = Path(structures).expanduser()
    source = file_source(path, "")
    with reading(path, "structures; name its format with --format"):
        # An absolute name cannot be taken for a database server's URL.
        file_format = file_format or filetype(source.location)
        get_ioformat(file_format)
    return Input(
        Source(source.key, source.location, file_format), _frames(_images(path, file_format), str(path))
    )


def _frames(images: Iterable[Atoms], name: str) -> Iterator[Frame | Skip]:
    index = -1
    for index, atoms in enumerate(images):
        if not isinstance(atoms, Atoms):
            raise InputError(f"Expected ase.Atoms, but item {index} is a {type(atoms).__name__}.")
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


def database_rows(name: str, file_format: str) -> Iterator[tuple[AtomsRow, Atoms]]:
    """The rows of an ASE database, with the keys and data that `ase.io` drops as `info`."""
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
                    raise InputError(
                        f"{path} unpacks to more than the limit of {LARGEST_UNPACKED // 2**30} GB"
                    )
                copy.write(block)
        yield plain
