import re
import shlex
import shutil

import click
import pytest

from scripts import update_manual
from storehouse.cli.main import main
from tests.helpers import ROOT

README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(<!-- not run: [^\n]+ -->\n)?```(\w*)\n(.*?)```", re.DOTALL)
# To the end of the line, or further inside quotes or after a backslash.
COMMAND = re.compile(r"""^storehouse (?:"[^"]*"|'[^']*'|\\\n|[^\n#])*""", re.MULTILINE)


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def blocks(page, language, to_run=False):
    found = BLOCK.findall(page.read_text("utf-8"))
    return [text for not_run, kind, text in found if kind == language and not (to_run and not_run)]


def examples(language):
    found = [block for page in PAGES for block in blocks(page, language, to_run=True)]
    assert found
    return found


def prose(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def arguments(line):
    """Without the program's name and any redirection."""
    words = shlex.split(line.replace("\\\n", ""))[1:]
    return words[: next((i for i, word in enumerate(words) if word in (">", "|", "&")), None)]


def command_lines(page, to_run=False):
    return [arguments(line) for block in blocks(page, "sh", to_run) for line in COMMAND.findall(block)]


def find_command(words):
    command = main
    while isinstance(command, click.Group) and words and not words[0].startswith("-"):
        command, words = command.commands[words[0]], words[1:]
    return command, words


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture
def clone():
    shutil.copytree(ROOT / "fixtures", "fixtures")


def test_the_python_examples_run(capsys, clone):
    for example in examples("python"):
        exec(example, {})
    assert "hollow|A_A_A|FCC" in capsys.readouterr().out


def test_the_sql_examples_run(paired):
    paired.generate()
    assert sum(paired.query(example).num_rows for example in examples("sql")) > 0


@each([README, *(page for page in PAGES if page.name.startswith("how-to-"))])
def test_the_shell_examples_run(cli, clone, page):
    lines = command_lines(page, to_run=True)
    assert lines
    for words in lines:
        printed = cli(*words).stdout.splitlines()
        assert len(printed) > (2 if words[0] == "query" else 0), words  # a table has two lines of heading


def test_every_command_line_parses():
    lines = [words for page in PAGES for words in command_lines(page)]
    assert lines
    for words in lines:
        command, rest = find_command(words)
        command.make_context(shlex.join(words), rest)


def test_commands_in_the_text_have_the_options_that_it_gives_them():
    spans = [span for page in PAGES for span in re.findall(r"`storehouse\s([^`]+)`", prose(page))]
    assert spans
    for span in spans:
        command, _ = find_command(re.match(r"[a-z\s-]*", span)[0].split())
        known = {name for option in command.params for name in option.opts} | {"--help"}
        assert set(re.findall(r"--[a-z][a-z-]*", span)) <= known, span


def test_links_lead_to_files_and_headings():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!https?:)([^)\s]+)", prose(page))]
    broken, reached = [], {README}
    for page, link in links:
        name, _, anchor = link.partition("#")
        target = (page.parent / name).resolve() if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{page.name}: {link}")
        if page == README:
            reached.add(target)
    assert not broken, "\n".join(broken)
    assert set(PAGES) <= reached


def test_the_generated_pages_are_current():
    for page, text in update_manual.pages().items():
        assert page.read_text("utf-8") == text, "run: python -m scripts.update_manual"
