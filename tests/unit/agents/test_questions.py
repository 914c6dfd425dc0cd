import pytest

from app.agents.dynamic.questions import read_question
from app.agents.questions import FormField


@pytest.mark.parametrize(
    ("kind", "choices", "value", "text"),
    [
        ("boolean", [], True, "Yes"),
        ("boolean", [], False, "No"),
        ("boolean", [], "false", "No"),
        ("boolean", ["true", "false"], True, "true"),
        ("select", ["Yes", "No"], False, "No"),
        ("number", [], 3, "3"),
        ("number", [], 0, "0"),
        ("number", [], "-1.5", "-1.5"),
        ("number", ["0.50", "1"], 0.5, "0.50"),
        ("multiselect", ["x", "y", "z"], ["x", "y"], "x, y"),
        ("multiselect", ["x", "y", "z"], "x,y", "x, y"),
        ("multiselect", ["x, y", "z"], "x, y", "x, y"),
        ("text", [], "true", "true"),
        ("text", [], 3, "3"),
    ],
)
def test_an_answer_is_spelt_as_caipes_form_spells_it(kind, choices, value, text):
    field = FormField(name="a", type=kind, choices=choices, required=True)
    assert (field.problem(value), field.text(value)) == (None, text)


@pytest.mark.parametrize(
    ("kind", "choices", "value", "problem"),
    [
        *[("number", [], value, "must be a number.") for value in ("three", "NaN", "1_000", True, float("inf"))],
        *[("boolean", [], value, "must be true or false.") for value in ("maybe", 1)],
        *[("text", [], value, "is required.") for value in (None, "", [])],
        ("text", [], {"a": 1}, "must be text, a number, true or false."),
        ("multiselect", [], [["x"]], "must be text, a number, true or false."),
        ("select", ["x", "y"], ["x", "y"], "must be one value, not a list."),
        ("multiselect", ["x", "y"], ["x", "w"], "must be among x, y."),
        ("select", ["1", "0"], True, "must be among 1, 0."),
    ],
)
def test_an_answer_that_does_not_fit_its_field_is_refused(kind, choices, value, problem):
    assert FormField(name="a", type=kind, choices=choices, required=True).problem(value) == problem


def test_a_field_that_is_left_out_gets_its_default_and_one_that_is_emptied_does_not():
    fields = [
        {"field_name": "region", "default_value": "eu", "required": True},
        {"field_name": "force", "field_type": "boolean", "default_value": False},
        {"field_name": "note", "default_value": "None."},
        {"field_name": "ticket"},
    ]
    question = read_question({"type": "form_input", "fields": fields}).question
    assert question.fields[0].problem(None) is None
    assert question.filled({"note": ""}) == {"region": "eu", "force": "No", "note": ""}
