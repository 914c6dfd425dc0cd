import json

import jmespath
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.definitions.playbooks.models import Draft
from app.definitions.playbooks.placeholders import Renderer, TooLong, names_in, path_of, paths_in
from app.expressions.syntax import spell
from app.senders.payload import Payload

seeded = settings(derandomize=True, max_examples=200, deadline=None)
tricky = st.lists(st.sampled_from(["{{", "}}", "inputs.a", "payload.b", " ", "\\", "\\1", "{", "x", "\n"])).map("".join)
keys = st.sampled_from(["a", "b-c", "d e.f"])
values = st.recursive(st.integers(0, 3) | st.none(), lambda each: st.lists(each) | st.dictionaries(keys, each))

REVIEW = {
    "type": "object",
    "properties": {
        "verdict": {"type": "string"},
        "findings": {"type": "array", "items": {"properties": {"text": {}}}},
        "labels": {"properties": {}, "additionalProperties": {"type": "string"}},
    },
}


def render(text, names, steps=()):
    return Renderer(names, steps).text(text)


@seeded
@given(tricky, tricky)
def test_a_value_goes_in_as_it_is_and_is_never_expanded(a, b):
    assert render("<{{ inputs.a }}|{{payload.b}}>", {"inputs": {"a": a}, "payload": {"b": b}}) == f"<{a}|{b}>"


@seeded
@given(tricky)
def test_text_without_placeholders_or_backslashes_is_unchanged(text):
    assert names_in(text) or "\\" in text or render(text, {}) == text


@seeded
@given(values, st.lists(keys | st.integers(-2, 2) | st.none(), max_size=4))
def test_a_placeholder_finds_what_an_expression_would(payload, parts):
    path, names = ("payload", *parts), {"payload": payload}
    assert path_of(spell(path), []) == path
    assert Renderer(names).value(f"{{{{ {spell(path)} }}}}") == jmespath.search(spell(path), names)


@seeded
@given(
    st.dictionaries(st.sampled_from("ab"), st.sampled_from([None, 0, False, True, "", "x", [], [1]])),
    st.lists(st.sampled_from(["payload.b", "payload.c", "''", "'a || b'", "`0`", "`[]`", '`"|"`']), max_size=3),
)
def test_defaults_give_what_an_expression_would(payload, defaults):
    name, names = " || ".join(["payload.a", *defaults]), {"payload": payload}
    assert json.dumps(Renderer(names).value(f"{{{{ {name} }}}}")) == json.dumps(jmespath.search(name, names))


def test_every_name_can_have_a_default():
    names = {"run": {"url": None}, "item": {}, "steps": {"a b": {"result": None}, "c": {"result": "C"}}}
    text = "{{ run.url || 'no link' }} {{ item.n||`1` }} {{ item || '-' }} {{ steps.a b.result || steps.c.result }}"
    assert render(text, names, names["steps"]) == "no link 1 - C"
    assert render("{{ payload || 'by hand' }}", {"payload": None}) == "by hand"
    assert paths_in([text], names["steps"])[-2:] == [("steps", "a b", "result"), ("steps", "c", "result")]


def test_other_tools_templates_are_left_alone():
    text = '{{ .Values.image }} {{- if x }} {{ range $k := .Items }} {"a": {"b": 1}} ${{ secrets["x"] }}'
    assert (names_in(text), render(text, {})) == ([], text)
    ansible = "{{ item[0] }} {{ item.name | upper }} {{ item.name || 'x' }} ${{ github.head_ref || 'main' }}"
    assert (problems(prompt=ansible), render(ansible, {})) == ([], ansible)


def test_a_steps_name_can_have_spaces_and_dots():
    steps = {"v1.2 notes": {"result": "A"}, "a": {"output": {"result": "B"}}, "a.output": {"result": "C"}}
    text = (
        r'{{ steps.v1.2 notes.result }} {{ steps.a.output.result }} {{ steps."a".output.result }} \{{ steps.a.result }}'
    )
    assert render(text, {"steps": steps}, steps) == "A C B {{ steps.a.result }}"


def test_a_senders_numbers_and_broken_text_survive():
    payload = Payload(rb'{"price": 0.10000000000000000001, "name": "\ud800", "tags": ["x", "y"]}').data
    text = render(
        "{{ payload.price }} {{ payload.name }} {{ payload.tags.1 }} {{ payload.tags }}", {"payload": payload}
    )
    assert text == r'0.10000000000000000001 \ud800 y ["x", "y"]'


def test_a_large_value_quoted_many_times_is_refused_early():
    with pytest.raises(TooLong):
        render("{{ payload }}" * 15_000, {"payload": "x" * 2**20})


def test_going_through_a_long_list_many_times_is_refused_early():
    with pytest.raises(TooLong, match="items"):
        render("{{ payload[*].absent }}" * 8000, {"payload": [0] * 60_000})


def test_arguments_count_towards_one_limit():
    with pytest.raises(TooLong):
        Renderer({"payload": ["x" * 100_000]}).value({"all": ["{{ payload }}"] * 3000})


def test_an_argument_that_is_one_placeholder_keeps_its_type():
    payload = {"n": 7, "tags": ["{{ payload.n }}"], "off": False}
    given = {
        "number": "{{ payload.n }}",
        "title": "#{{ payload.n }}",
        "{{ payload.n }}": {"tags": "{{ payload.tags }}", "flags": ["{{payload.off}}", 0]},
        "missing": "{{ payload.absent }}",
        "cleared": None,
        "escaped": r"\{{ payload.n }}",
    }
    assert Renderer({"payload": payload}).value(given) == {
        "number": 7,
        "title": "#7",
        "{{ payload.n }}": {"tags": ["{{ payload.n }}"], "flags": [False, 0]},
        "cleared": None,
        "escaped": "{{ payload.n }}",
    }


def problems(**step):
    earlier = [{"name": "plain", "prompt": "Go."}, {"name": "the review", "prompt": "Go.", "output_schema": REVIEW}]
    draft = Draft(name="Plan", inputs={"pull-request": {}}, steps=[*earlier, {"name": "last", "prompt": "Go."} | step])
    assert json.loads(draft.model_dump_json())["steps"][1]["output_schema"] == REVIEW
    return [f"{each.name}: {each.message}" for each in draft.find_problems()]


@pytest.mark.parametrize(
    "step",
    [
        {"prompt": "{{ inputs.pull-request.title }} {{ payload }} {{ payload.a[0].b }} {{ run.url }} {{ run.time }}"},
        {"prompt": "{{ steps.the review.output.findings[*].text }} {{ steps.the review.output.labels.any }}"},
        {"prompt": "{{ previous.result }} {{ previous.output.verdict }} {{ previous.time || 'never' }}"},
        {"when": "steps.\"the review\".output.findings[?text == 'x'] | length(@) > `0`"},
        {"when": "!previous.time || max_by(payload.commits, &date).date > previous.time"},
    ],
)
def test_known_names_are_accepted(step):
    assert problems(**step) == []


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ({"prompt": "{{ name }}"}, "Write a backslash"),
        ({"prompt": "{{ inputs.other }}"}, "declares no such input"),
        ({"prompt": "{{ steps.last.result }}"}, "no earlier step"),
        ({"prompt": "{{ steps.plain.output }}"}, "has no output_schema"),
        ({"prompt": "{{ steps.the review.output.verdit }}"}, "Did you mean verdict?"),
        ({"prompt": "{{ steps.the review.output.findings.text }}"}, "is a list"),
        ({"prompt": "{{ previous.output.absent }}"}, "has no field absent"),
        ({"prompt": "{{ payload.a | default('b') }}"}, "with any default after ||"),
        ({"prompt": "{{ payload.a || none }}"}, "A placeholder is a path"),
        ({"prompt": "{{ payload.a || `NaN` }}"}, "A placeholder is a path"),
        ({"prompt": "{{ run.url || }}"}, "A placeholder is a path"),
        ({"prompt": "{{ payload.a || inputs.other }}"}, "declares no such input"),
        ({"prompt": "{{ steps.plain.verdict }}"}, "its JSON in output"),
        ({"prompt": "{{ item.text }}"}, "is unknown"),
        ({"prompt": "{{ run.started }}"}, "run has no field started"),
        ({"when": "steps.plain.result.length"}, "is of type string"),
        ({"when": 'steps."the review".output.findings[?txt]'}, "Did you mean text?"),
        ({"when": 'steps.plain.result == "fine"'}, "single quotes"),
        ({"when": "payload.count > 3"}, "from character 17 on: 3. Put text in single quotes"),
        ({"when": "payload.a = 'b'"}, "from character 11 on: = 'b'."),
        ({"when": "{{ payload.draft }}"}, "without {{ }}"),
        ({"when": "lenght(payload)"}, "no function lenght()"),
        ({"when": "(" * 999 + "a" + ")" * 999}, "too deep"),
    ],
)
def test_a_name_that_leads_nowhere_is_found_at_save(step, words):
    [problem] = problems(**step)
    assert problem.startswith(f"steps.2.{next(iter(step))}: ")
    assert words in problem
