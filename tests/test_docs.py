"""The manual's ``sh`` and ``python`` blocks run as written, and all its other commands at least compose."""

import re
import shlex
from pathlib import Path

import pytest

from vfml.cli.arguments import parse
from vfml.cli.config import load
from vfml.cli.main import main
from vfml.cli.overrides import members

ROOT = Path(__file__).parents[1]
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("experiments/*/README.md")])
EXECUTED = ["cohorts.md", "configuration.md", "comparing.md", "clusters.md"]


def commands(text):
    lines = re.findall(r"(?m)^(?:vfml|python -m vfml) (.*)", text.replace("\\\n", " "))
    return [shlex.split(line, comments=True) for line in lines]


@pytest.mark.parametrize("page", EXECUTED)
def test_examples_run(page, tmp_path, monkeypatch, untracked):
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, block in re.findall(r"```(sh|python)\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S):
        if language == "python":
            exec(block, names)
        for words in commands(block):
            main(["engine.jobs=1", *words])
    assert list(tmp_path.rglob("report.html"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_commands_compose_and_links_lead_somewhere(page):
    text = page.read_text()
    for words in commands("".join(re.findall(r"```\w*\n(.*?)```", text, re.S))):
        if "--config-dir" not in words:
            arguments = parse(words)
            assert all(load(arguments, member).values for member in members(arguments))
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
