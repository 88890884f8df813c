import re

from tests.helpers import ROOT


def examples(language):
    pages = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    found = [block for page in pages for block in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)]
    assert found
    return found


def test_the_python_examples_run(capsys):
    for example in examples("python"):
        exec(example, {})
    assert "hollow|A_A_A|FCC" in capsys.readouterr().out


def test_the_sql_examples_run(paired):
    paired.generate()
    assert sum(paired.query(example).num_rows for example in examples("sql")) > 0
