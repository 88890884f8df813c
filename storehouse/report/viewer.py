"""3Dmol.js, as the installed chemiscope package bundles it, and the notices that go with it."""

from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path
from typing import NamedTuple

from storehouse.errors import InputError

_SCRIPT = "chemiscope/sphinx/static/chemiscope.min.js"


class Viewer(NamedTuple):
    version: str
    script: str
    notices: str


def installed_viewer() -> Viewer:
    """Read as files: importing chemiscope would load Jupyter's widgets."""
    try:
        package = distribution("chemiscope")
        script = Path(str(package.locate_file(_SCRIPT))).read_text("utf-8")
        notices = [file.read_text("utf-8") for file in package.files or () if "LICENSE" in file.name]
    except (PackageNotFoundError, OSError):
        script, notices = "", []
    if "$3Dmol" not in script or not notices:
        raise InputError("The 3D viewer is missing or incomplete. Run: pip install 'chemiscope>=1.1,<2'")
    return Viewer(package.version, script, "\n\n".join(notices))
