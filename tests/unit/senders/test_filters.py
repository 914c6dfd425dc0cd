import bson
import pytest
from pydantic import ValidationError

from app.senders.filters import Filter
from tests.support.deliveries import delivery, was_parsed


def condition(field="action", values=("opened",), source="payload"):
    return {"source": source, "field": field, "values": list(values)}


def filter_of(*conditions):
    return Filter.model_validate({"conditions": list(conditions)})


def test_the_stored_form_is_trimmed_and_has_no_repeats():
    stored = filter_of({"field": " action ", "values": [" b", "a", "b "]}).model_dump()
    assert stored == {"conditions": [condition("action", ["b", "a"])]}


def test_the_legacy_form_becomes_conditions():
    event = condition("X-GitHub-Event", ["issues"], "header")
    upgraded = Filter.model_validate({"event": " Issues", "actions": ["OPENED ", "opened"]})
    assert upgraded.model_dump() == {"conditions": [event, condition()]}
    assert Filter.model_validate({"event": "issues", "actions": []}).model_dump() == {"conditions": [event]}


def test_a_filter_at_every_bound_is_accepted():
    widest = condition(".".join(["a" * 24] * 8) + "a", [f"{n:0200}" for n in range(32)])
    assert filter_of(*[widest] * 16).model_dump() == {"conditions": [widest] * 16}


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"conditions": []},
        {"conditions": [condition()] * 17},
        *({"conditions": [condition(field)]} for field in (" ", "a" * 201, "a..b", "a[0]", "$a", "é", "a." * 8 + "a")),
        *({"conditions": [condition(field, source="header")]} for field in ("X Event", "X:", "X\nY")),
        *({"conditions": [condition(values=values)]} for values in ([], [" "], ["a" * 201], [3], ["\ud800"], "a" * 33)),
        {"conditions": [condition(source="query")]},
        {"event": None},
        {"event": " "},
        {"event": "issues", "actions": "opened"},
        {"event": "issues", "actions": [1]},
    ],
)
def test_a_filter_out_of_bounds_is_refused(given):
    with pytest.raises(ValidationError):
        Filter.model_validate(given)


@pytest.mark.parametrize(
    ("json", "wanted", "matches"),
    [
        ('"opened"', "opened", True),
        ('"Opened"', "opened", False),
        ("null", "null", True),
        ("true", "true", True),
        ("true", "1", False),
        ("3", "3", True),
        ("1.50", "1.5", True),
        ("1.10", "1.10", True),
        ("[7, 100]", "1e2", True),
        ('"1.10"', "1.1", False),
        ("1", "true", False),
        ("9007199254740993", "9007199254740992.0", False),
        ("1.10000000000000000001", "1.1", False),
        ("1.10000000000000000001", "1.10000000000000000001", True),
        ('[{}, "bug", 7]', "7", True),
        ('[["bug"]]', "bug", False),
        ("{}", "{}", False),
    ],
)
def test_numbers_compare_by_value_and_other_scalars_as_text(json, wanted, matches):
    received = delivery(body=f'{{"a": {{"b": {json}}}}}'.encode())
    assert (filter_of(condition("a.b", ["other", wanted])).mismatch(received) is None) is matches


@pytest.mark.parametrize(
    ("body", "seen"),
    [
        ({"action": "closed"}, "'closed'"),
        ({"action": 3}, "3"),
        ({}, "missing"),
        (b"plain text", "missing"),
        ({"action": {"a": 1}}, "an object"),
        ({"action": ["a", [], None, 4, 5]}, "['a', an array, null, 2 more]"),
    ],
)
def test_a_mismatch_names_the_condition_and_the_value_seen(body, seen):
    wanted = filter_of(condition("X-Event", ["issues"], "header"), condition(values=["opened", "edited"]))
    reason = wanted.mismatch(delivery({"X-EVENT": "issues"}, body, "text/plain"))
    assert reason == f"Payload field action is {seen}; expected 'opened' or 'edited'."


def test_a_missing_field_is_not_null():
    assert filter_of(condition("a", ["null"])).mismatch(delivery()) == "Payload field a is missing; expected 'null'."


def test_a_mismatch_is_short_and_storable_whatever_was_sent():
    reason = filter_of(condition()).mismatch(delivery(body={"action": ["\ud800\x00\n" + "x" * 10_000] * 100}))
    assert len(reason) < 500
    assert reason.isprintable()
    assert bson.decode(bson.encode({"reason": reason})) == {"reason": reason}


@pytest.mark.parametrize("name", ["Authorization", "Cookie", "X-Gitlab-Token", "X-Api-Key", "X-Hub-Signature-256"])
def test_a_mismatch_never_shows_a_credential(name):
    reason = filter_of(condition(name, ["right"], "header")).mismatch(delivery({name: "wrong"}))
    assert reason == f"Header {name} has none of the expected values."


def test_a_header_that_fails_spares_parsing_the_body():
    received = delivery({"X-GitHub-Event": "push"})
    reason = filter_of(condition(), condition("X-GitHub-Event", ["issues"], "header")).mismatch(received)
    assert reason == "Header X-GitHub-Event is 'push'; expected 'issues'."
    assert not was_parsed(received)
