"""The HTML page. It holds all that it needs, and its policy forbids the browser to fetch anything."""

import base64
import gzip
import hashlib
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from importlib.resources import files
from typing import Any, NamedTuple
from xml.etree import ElementTree

import jinja2
import orjson
from markupsafe import Markup

from storehouse.report.parts import Section, number
from storehouse.report.style import NARROW
from storehouse.report.viewer import Viewer
from storehouse.version import VERSION


class Picture(NamedTuple):
    stem: str  # of its file's name
    svg: bytes

    @property
    def address(self) -> str:
        return "data:image/svg+xml;base64," + base64.b64encode(self.svg).decode()

    @property
    def is_wide(self) -> bool:
        return float(ElementTree.fromstring(self.svg).attrib["width"].removesuffix("pt")) > 72 * NARROW + 1


def render_page(
    title: str,
    sections: Sequence[Section],
    pictures: Sequence[Sequence[Picture]],
    exhibits: Mapping[str, Any],
    viewer: Viewer | None,
) -> str:
    """`pictures` has those of each section's charts."""
    assets = files("storehouse.report.assets")
    template, css, script = ((assets / f"page.{kind}").read_text("utf-8") for kind in ("html", "css", "js"))
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["number"] = number
    return environment.from_string(template).render(
        title=title,
        sections=sections,
        pictures=pictures,
        written=datetime.now(UTC),
        version=VERSION,
        css=Markup(css),
        script=Markup(script),
        allowed=Markup(" ".join(map(_fingerprint, [script, *([viewer.script] if viewer else [])]))),
        viewer=viewer,
        packed_viewer=viewer and _packed(viewer.script.encode()),
        packed_exhibits=_packed(orjson.dumps(exhibits)),
    )


def _packed(content: bytes) -> str:
    """Smaller, and in an alphabet that cannot close a tag."""
    return base64.b64encode(gzip.compress(content, compresslevel=6, mtime=0)).decode()


def _fingerprint(script: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"
