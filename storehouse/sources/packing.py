"""Files, wherever they are: on disk, compressed, or in an archive. Nothing is unpacked onto disk."""

import bz2
import gzip
import hashlib
import io
import lzma
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePath
from typing import IO, Any, Self

from storehouse.errors import InputError, StorehouseError
from storehouse.records import Source

LARGEST_UNPACKED = 2 * 2**30  # bytes; the JSON of MamunHighT2019 has 95 MB
DEEPEST_NESTING = 3  # archives within archives
_UNPACKERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_ARCHIVES = (".tar", ".tgz", ".tbz2", ".txz", ".zip")
_BLOCK = 2**20


@contextmanager
def reading(name: object, what: str) -> Iterator[None]:
    """Parsers fail with every kind of exception; report each as a fault of the file."""
    try:
        yield
    except (StorehouseError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"{name} cannot be read as {what} ({type(error).__name__}: {error})") from error


@dataclass(frozen=True)
class File:
    """A member of an archive can be opened once, and only until the next member is asked for."""

    name: PurePath  # as the user would write it
    location: str
    size: int  # as it is packed
    raw: Callable[[], IO[bytes]]
    compression: str | None = None
    path: Path | None = None  # if it is a file on disk

    @classmethod
    def at(cls, path: Path) -> Self:
        with reading(path, "a file"):
            if not path.is_file():
                raise InputError(f"{path} is a folder, not a file" if path.is_dir() else f"{path} does not exist")
            size = path.stat().st_size
        return cls(path, str(path.absolute()), size, lambda: path.open("rb"), _compression(path), path)

    @property
    def bare_name(self) -> str:
        """Without its folders and the suffix of its compression."""
        return self.name.stem if _compression(self.name) else self.name.name

    @property
    def plain_path(self) -> Path | None:
        return None if self.compression else self.path

    @property
    def is_archive(self) -> bool:
        return self.bare_name.lower().endswith(_ARCHIVES)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with self.raw() as raw, _UNPACKERS.get(self.compression or "", nullcontext)(raw) as stream:
            yield stream

    @contextmanager
    def text(self, encoding: str = "utf-8-sig") -> Iterator[io.TextIOWrapper]:
        with self.open() as stream:
            yield io.TextIOWrapper(stream, encoding=encoding)

    def head(self, size: int) -> bytes:
        with reading(self.name, "a file"), self.open() as stream:
            return stream.read(size)

    def read(self) -> bytes:
        with reading(self.name, "a file"), self.open() as stream:
            return self.rest(b"", stream)

    def rest(self, head: bytes, stream: IO[bytes]) -> bytes:
        """The whole content, where `head` has been read from `stream`."""
        self._refuse_beyond_limit(self.size)
        content = io.BytesIO()
        content.write(head)
        while block := stream.read(_BLOCK):
            self._refuse_beyond_limit(content.tell() + len(block))
            content.write(block)
        return content.getvalue()

    def holding(self, content: bytes) -> Self:
        """The same file, unpacked in memory."""
        return replace(
            self, size=len(content), raw=partial(io.BytesIO, content), compression=None, path=self.plain_path
        )

    def source(self, file_format: str) -> Source:
        """Keyed by the content, however it is packed. A compressed file is checked on the way."""
        digest, size = hashlib.sha256(), 0
        with reading(self.name, f"a {self.compression} file" if self.compression else "a file"), self.open() as stream:
            while block := stream.read(_BLOCK):
                digest.update(block)
                size += len(block)
                if self.compression:
                    self._refuse_beyond_limit(size)
        if not size:
            raise InputError(f"{self.name} is empty")
        return Source(digest.hexdigest()[:32], self.location, file_format)

    def _refuse_beyond_limit(self, size: int) -> None:
        if size > LARGEST_UNPACKED:
            raise InputError(f"{self.name} holds more than the limit of {LARGEST_UNPACKED // 2**30} GB")


def _compression(name: PurePath) -> str | None:
    return name.suffix.lower() if name.suffix.lower() in _UNPACKERS else None


def members(archive: File, depth: int = 1) -> Iterator[File]:
    """The regular files of a tar or zip archive in their order, and those of archives within it."""
    if depth > DEEPEST_NESTING:
        raise InputError(f"{archive.name} is an archive more than {DEEPEST_NESTING} deep in others")
    with reading(archive.name, "an archive"):
        for name, size, raw in (_zipped if archive.bare_name.lower().endswith(".zip") else _tarred)(archive):
            inner = PurePath(name.lstrip("/"))
            member = File(archive.name / inner, f"{archive.location}/{inner}", size, raw, _compression(inner))
            if not inner.name.startswith("._"):  # macOS's resource forks
                yield from members(member, depth + 1) if member.is_archive else [member]


def _tarred(archive: File) -> Iterator[tuple[str, int, Any]]:
    # gzip's own reader is faster than tarfile's, and notices a stream that is cut short.
    packed = replace(archive, compression=".gz") if archive.name.suffix.lower() == ".tgz" else archive
    with packed.open() as stream, tarfile.open(fileobj=stream, mode="r|*", bufsize=2**16) as tar:
        for member in tar:
            if member.isfile():
                yield member.name, member.size, partial(tar.extractfile, member)
        while stream.read(_BLOCK):  # the checksum comes last
            pass


def _zipped(archive: File) -> Iterator[tuple[str, int, Any]]:
    with zipfile.ZipFile(archive.plain_path or io.BytesIO(archive.read())) as zipped:
        for member in zipped.infolist():
            if not member.is_dir():
                yield member.filename, member.file_size, partial(zipped.open, member)
