import json
import random

import pytest

from app.agents.text import SEE_THE_RUN
from app.kit.clock import now
from app.outputs.notifications.notices import Link, Notice
from app.outputs.notifications.slack import for_slack

LINK = Link("Open the run", "https://agents.example.com/console/runs/1")
PIECES = ["<!channel>", "<@U1>", "**", "*", "`", "~~", "\n", "\n\n", "```\n", "# ", "- ", "| a |", " ", "word ", "😀"]
PIECES += ["[a](https://example.com/b)", "<https://example.com|a>", "語" * 300, "x" * 2000, "\r", "\\"]


def message(detail, event="success", **fields):
    fields = {"task_id": "digest", "task_name": "Digest"} | fields
    return for_slack(Notice(event=event, at=now(), detail=detail, **fields), LINK)


def words_of(blocks):
    parts = [part for block in blocks for part in block.get("elements", [block.get("text")])]
    leaves = [leaf for part in parts for leaf in part.get("elements", [part])]
    return "".join(leaf.get("text") or leaf["url"] for leaf in leaves)


def test_an_answers_markdown_is_formatted_and_its_links_show_their_address():
    answer = "# News\n- **Two** in `a_b`\n- [Safe](https://example.com/a?b=1).\n```sh\nls *a*\n```\n| a | b |"
    _, link, block = message(answer)["blocks"]
    assert link["text"]["text"] == f"<{LINK.url}|Open the run>"
    prose, code = block["elements"]
    assert prose["elements"] == [
        {"type": "text", "text": "News\n", "style": {"bold": True}},
        {"type": "text", "text": "• "},
        {"type": "text", "text": "Two", "style": {"bold": True}},
        {"type": "text", "text": " in "},
        {"type": "text", "text": "a_b", "style": {"code": True}},
        {"type": "text", "text": "\n• Safe ("},
        {"type": "link", "url": "https://example.com/a?b=1"},
        {"type": "text", "text": ")."},
    ]
    assert code == {"type": "rich_text_preformatted", "elements": [{"type": "text", "text": "ls *a*\n| a | b |"}]}


@pytest.mark.parametrize(
    ("event", "detail"),
    [("success", "A line.\n" * 1000 + "End."), ("success", "**a** b\n" * 1000), ("failure", "語*a*" * 1500)],
    ids=["long", "too much formatting", "an error"],
)
def test_a_text_that_fits_is_sent_whole(event, detail):
    assert words_of(message(detail, event)["blocks"][2:]) == detail


@pytest.mark.parametrize(
    ("answer", "shown_as"), [('{"a": "*b*"}', "rich_text_preformatted"), ("[1] is **new**", "rich_text_section")]
)
def test_only_an_answer_that_is_json_is_shown_as_code_whatever_the_runs_output(answer, shown_as):
    assert [each["type"] for each in message(answer, output='{"a": 1}')["blocks"][2]["elements"]] == [shown_as]


def test_a_text_that_does_not_fit_says_that_it_is_cut():
    assert words_of(message("word " * 5000)["blocks"][2:]) == "word " * 2200 + SEE_THE_RUN


def test_any_text_stays_within_slacks_limits_and_can_mention_nobody():
    draw = random.Random(1)
    for _ in range(200):
        text = "".join(draw.choices(PIECES, k=draw.randrange(60)))
        sent = message(text, draw.choice(["success", "failure"]), task_id=text, task_name=text)
        assert "<" not in sent["text"]
        assert len(words_of(sent["blocks"])) < 13_000
        heading, _, *rest = sent["blocks"]
        assert len(rest) < 48
        for block in [heading, *rest]:
            if block["type"] == "section":
                assert block["text"]["type"] == "plain_text"
                assert 0 < len(block["text"]["text"].encode("utf-16-le")) <= 2 * 3000
            for passage in block.get("elements", []):
                assert passage["elements"], json.dumps(text)
                for leaf in passage["elements"]:
                    assert leaf["text"] if leaf["type"] == "text" else leaf.keys() == {"type", "url"}
