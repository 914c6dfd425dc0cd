from hypothesis import given, settings
from hypothesis import strategies as st

from app.definitions.playbooks.placeholders import names_in, render

seeded = settings(derandomize=True, max_examples=200, deadline=None)
tricky = st.lists(st.sampled_from(["{{", "}}", "inputs.a", "inputs.b", " ", "\\", "\\1", "{", "x", "\n"])).map("".join)


@seeded
@given(tricky, tricky)
def test_a_value_goes_in_as_it_is_and_is_never_expanded(a, b):
    assert render("<{{ inputs.a }}|{{inputs.b}}>", {"inputs.a": a, "inputs.b": b}) == f"<{a}|{b}>"


@seeded
@given(tricky)
def test_text_without_placeholders_or_backslashes_is_unchanged(text):
    assert names_in(text) or "\\" in text or render(text, {}) == text


def test_other_tools_templates_are_left_alone():
    text = '{{ .Values.image }} {{- if x }} {{ range $k := .Items }} {"a": {"b": 1}} ${{ secrets["x"] }}'
    assert (names_in(text), render(text, {})) == ([], text)
