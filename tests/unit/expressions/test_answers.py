import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.expressions.answers import NoJson, json_in

texts = st.text('ab{}[]"\\`\n ', max_size=8)
# Wider collections mostly overrun Hypothesis's limit on leaves, and are drawn only to be thrown away.
values = st.recursive(
    texts | st.integers() | st.none(),
    lambda each: st.lists(each, max_size=4) | st.dictionaries(texts, each, max_size=4),
)
WRAPPINGS = ["{}", "```json\n{}\n```", 'Like {{"an": "example"}}, then:\n\n```\n{}\n```\nSee [1] and {{this}}.']


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.dictionaries(texts, values), st.sampled_from(WRAPPINGS), st.sampled_from([None, 2]))
def test_an_object_is_found_whatever_surrounds_it(value, wrapping, indent):
    assert json_in(wrapping.format(json.dumps(value, indent=indent)), "object") == value


@pytest.mark.parametrize(
    ("answer", "wanted", "value"),
    [("bug\n", "string", "bug"), ('"bug"', "string", "bug"), ("42", "string", "42"), ("So: [1, 2].", "array", [1, 2])],
)
def test_other_types_are_found_too(answer, wanted, value):
    assert json_in(answer, wanted) == value


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ("It looks fine.", "holds no JSON"),
        ('{"draft": {"verdict": "fine"}, "final": ', "broken"),
        ('{"final": oops, "draft": {"verdict": "fine"}}', "broken"),
        ('First {"verdict": "fine"}. No: {"verdict": "bad",}', "broken"),
        ('{"score": NaN}', "out of range"),
        ('{"score": 1e999}', "out of range"),
        ("[" * 65 + "]" * 65, "nested"),
    ],
)
def test_a_broken_answer_is_not_replaced_by_a_part_of_it(answer, words):
    with pytest.raises(NoJson, match=words):
        json_in(answer, "object")
