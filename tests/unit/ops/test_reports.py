"""Reports keep other people's text as text, in any script and at any size."""

import asyncio
from io import BytesIO

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from pypdf import PdfReader

from app.definitions.tasks.models import Task
from app.kit.errors import OverCapacity, Unavailable
from app.kit.metrics import Metrics
from app.ops.reports.markdown import render_markdown
from app.ops.reports.outline import Fact, Heading, Passage
from app.ops.reports.pdf import CUT_SHORT, LACKING, MOST_PAGES, PdfRenderer
from app.ops.reports.reporter import MOST_WAITING, Reporter
from app.runs.drafts import manual_run

MARKUP = ["`", "```", "~~~", "\n", "\r", " ", "# ", "<img src=x>", "[a](http://example.com)", "\\", "*", "\u2028", "x"]
RUN = manual_run(Task(id="t", name="Triage", prompt="Go.", trigger={"type": "manual"}), "owner@example.com")


@pytest.fixture(scope="module")
def pdf_renderer():
    return PdfRenderer(None)


def pages(pdf):
    return PdfReader(BytesIO(pdf)).pages


def structure(text):
    markdown = render_markdown([Heading(1, "Title", text), Fact("Fact", text), Passage("Passage", text)]).decode()
    return [(token.type, [child.type for child in token.children or []]) for token in MarkdownIt().parse(markdown)]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(MARKUP), min_size=1).map("".join).filter(str.strip))
def test_no_text_changes_the_structure_of_the_markdown(text):
    assert structure(text) == structure("plain")


def test_control_characters_are_shown_and_not_obeyed():
    assert b"[U+001B][2J[U+202E]gpj.exe" in render_markdown([Passage("Result", "\x1b[2J\u202egpj.exe")])
    assert b"1[U+200F]-2" in render_markdown([Passage("Result", "1\u200f-2")])


def test_the_pdf_draws_markup_and_european_scripts_as_they_are(pdf_renderer):
    text = "<b>Zażółć</b> &amp; Привет Ελλάδα Việt ) Tj \\"
    [page] = pages(pdf_renderer.render([Passage("Result", text)]))
    assert text in page.extract_text()
    assert LACKING not in page.extract_text()


def test_the_pdf_names_the_characters_that_it_cannot_draw(pdf_renderer):
    [page] = pages(pdf_renderer.render([Passage("Result", "中 م 🚀")]))
    assert "[U+4E2D] [U+0645] [U+1F680]" in page.extract_text()
    assert LACKING in page.extract_text()


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.text(st.characters(), max_size=200))
def test_any_text_can_be_rendered(pdf_renderer, text):
    blocks = [Heading(1, "Title", text), Fact("Fact", text), Passage("Passage", text + "\ud800")]
    assert pages(pdf_renderer.render(blocks))
    assert render_markdown(blocks).startswith(b"# Title")


def test_wrapping_loses_nothing(pdf_renderer):
    text = "word " * 100 + "x" * 500
    [page] = pages(pdf_renderer.render([Passage("Result", text)]))
    assert "".join(text.split()) in "".join(page.extract_text().split())


def test_a_long_pdf_stops_at_the_limit_and_says_so(pdf_renderer):
    rendered = pages(pdf_renderer.render([Passage("Result", "line\n" * 200_000)]))
    assert len(rendered) == MOST_PAGES
    assert CUT_SHORT in rendered[-1].extract_text()


async def test_a_failure_is_counted_and_leaves_the_other_format_working(tmp_path):
    (font := tmp_path / "broken.ttf").write_text("not a font")
    reporter = Reporter(font, metrics := Metrics())
    with pytest.raises(Unavailable):
        await reporter.render(RUN, [], "pdf")
    assert metrics.registry.get_sample_value("autonomous_reports_total", {"format": "pdf", "outcome": "failed"}) == 1
    assert b"Triage" in await reporter.render(RUN, [], "markdown")


async def test_only_a_few_reports_may_wait():
    reporter = Reporter(None, Metrics())
    asked = (reporter.render(RUN, [], "markdown") for _ in range(MOST_WAITING + 1))
    answers = await asyncio.gather(*asked, return_exceptions=True)
    assert [type(answer) for answer in answers] == [bytes] * MOST_WAITING + [OverCapacity]
