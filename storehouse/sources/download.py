"""Fetch the keyless bulk copy of a publication, once."""

import gzip
import os
import re
import urllib.error
import urllib.parse
import urllib.request
import zlib
from http.client import HTTPException
from pathlib import Path

from storehouse.errors import InputError
from storehouse.files import cache_folder, replacing
from storehouse.hashing import content_key
from storehouse.progress import progress_bar
from storehouse.sources.packing import LARGEST_UNPACKED
from storehouse.version import VERSION

DEFAULT_URL = "https://catbench.org/benchmark"
TIMEOUT = 60  # seconds of silence
_BLOCK = 2**18


class NoBulkCopy(InputError):
    """CatBench has not copied this publication."""


def bulk_copy_url(publication: str, base_url: str | None) -> str:
    if not re.fullmatch(r"\w[\w.\-]*", publication):
        raise InputError(f"{publication!r} is not a publication id, such as MamunHighT2019.")
    base_url = base_url or os.environ.get("STOREHOUSE_BULK_URL") or DEFAULT_URL
    if not base_url.startswith(("https://", "http://")):
        raise InputError("The bulk copy's URL must start with https:// or http://. Pass a local file as PATH.")
    if "@" in urllib.parse.urlsplit(base_url).netloc:
        raise InputError("The bulk copy needs no login; remove the user name and password from its URL.")
    return f"{base_url.rstrip('/')}/{urllib.parse.quote(publication)}.json.gz"


def download(url: str, progress: bool) -> Path:
    """The cached copy of `url`. Only a whole gzip file of a JSON object enters the cache."""
    path = cache_folder() / content_key(url)[:8] / url.rpartition("/")[2]
    if not path.exists():
        with replacing(path) as partial:
            _fetch(url, partial, progress)
            _verify(url, partial)
    return path


def _fetch(url: str, path: Path, progress: bool) -> None:
    request = urllib.request.Request(url, headers={"User-Agent": f"storehouse/{VERSION}"})
    too_large = InputError(f"{url} is larger than the limit of {LARGEST_UNPACKED // 2**30} GB.")
    try:
        with urllib.request.urlopen(request, timeout=TIMEOUT) as response, path.open("wb") as file:
            if (response.length or 0) > LARGEST_UNPACKED:
                raise too_large
            with progress_bar(f"Downloading {path.name}", response.length, "B", progress, unit_scale=True) as bar:
                while block := response.read(_BLOCK):
                    bar.update(file.write(block))
                    if file.tell() > LARGEST_UNPACKED:
                        raise too_large
    except (OSError, HTTPException) as error:
        if isinstance(error, urllib.error.HTTPError) and error.code == 404:
            raise NoBulkCopy(
                f"There is no bulk copy at {url}. Check the publication id, pass its .db file, or set "
                "CATHUB_API_KEY to fetch it from the hub itself."
            ) from error
        raise InputError(
            f"{url} could not be downloaded ({getattr(error, 'reason', error)}). Try again, or fetch it on "
            "another machine and pass its path."
        ) from error


def _verify(url: str, path: Path) -> None:
    try:
        with gzip.open(path) as file:
            if not file.read(_BLOCK).lstrip().startswith(b"{"):
                raise InputError(f"{url} does not hold JSON; nothing was cached.")
            while file.read(_BLOCK):  # gzip checks its checksum at the end
                if file.tell() > LARGEST_UNPACKED:
                    raise InputError(f"{url} unpacks to more than the limit of {LARGEST_UNPACKED // 2**30} GB.")
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{url} arrived cut short or is not gzip ({error}); nothing was cached.") from error
