import os
import shutil
import subprocess
import sys
import zipfile

from tests.helpers import ROOT


def test_the_wheel_holds_one_package_and_runs_the_demo(tmp_path):
    source = shutil.copytree(
        ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "build", "*.egg-info", "*.db")
    )
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation"],
        cwd=source,
        check=True,
        capture_output=True,
    )
    (wheel,) = (source / "dist").iterdir()
    with zipfile.ZipFile(wheel) as archive:
        assert {name.split("/")[0] for name in archive.namelist() if "dist-info" not in name} == {"storehouse"}
        archive.extractall(tmp_path / "site")

    script = (
        "import sys; from storehouse.cli.main import main; main(['demo'], standalone_mode=False);"
        "print(*(m.__file__ for n, m in sys.modules.items() if n.startswith('storehouse')), file=sys.stderr)"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    result = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True)
    assert "hollow|A_A_A|FCC" in result.stdout
    assert str(tmp_path / "site" / "storehouse" / "sql") in result.stderr
    assert str(ROOT / "cli") not in result.stderr
