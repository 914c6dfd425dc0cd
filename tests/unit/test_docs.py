"""The manual names only things that exist."""

import re

import pytest

from app.runs.models import Reason
from tests.support.paths import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), anchor


@each_page
def test_the_files_that_a_page_names_exist(page):
    named = re.findall(r"`((?:activities|app|benchmarks|cli|examples|tests|workflows)/[\w./-]*)`", page.read_text())
    assert [path for path in named if not (ROOT / path).exists()] == []


def test_the_tests_that_hold_the_guarantees_exist():
    sources = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    named = re.findall(r"`(test_\w+)`", (ROOT / "docs/explanation/guarantees.md").read_text())
    assert named
    assert [name for name in named if f"def {name}(" not in sources] == []


def test_every_reason_of_a_run_is_explained():
    section = (ROOT / "docs/reference/data.md").read_text().partition("## Reasons")[2].partition("\n## ")[0]
    explained = [word for cell in re.findall(r"^\| (`.*?) \|", section, re.M) for word in re.findall(r"\w+", cell)]
    assert sorted(explained) == sorted(Reason)
