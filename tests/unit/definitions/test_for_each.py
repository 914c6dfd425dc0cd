"""What is checked of `for_each` when a playbook is saved."""

import pytest

from app.definitions.playbooks.models import Draft

FINDING = {"type": "object", "properties": {"text": {"type": "string"}}}
REVIEW = {"type": "object", "properties": {"verdict": {"type": "string"}, "all": {"type": "array", "items": FINDING}}}
EACH = {"for_each": "steps.review.output.all"}


def problems(*later):
    steps = [{"name": "review", "output_schema": REVIEW}, *later]
    draft = Draft(
        name="Plan", steps=[{"name": f"s{index}", "prompt": "Go."} | each for index, each in enumerate(steps)]
    )
    return [(each.field[-1], each.message) for each in draft.find_problems()]


@pytest.mark.parametrize(
    "steps",
    [
        [EACH | {"prompt": "{{ item }} {{ item.text }}", "when": "item.text", "approval": {"message": "{{ item }}"}}],
        [{"for_each": "steps.review.output.all[*].{words: text}", "prompt": "{{ item.words }}"}],
        [{"for_each": "payload", "max_parallel": 100, "prompt": "{{ item[0].anything }}"}],
        [EACH, {"for_each": "steps.s1.output", "prompt": "{{ steps.s1.output[0] }}"}],
        [EACH | {"output_schema": REVIEW}, {"prompt": "{{ steps.s1.output[*].verdict }} {{ previous.output[0] }}"}],
    ],
)
def test_names_that_lead_somewhere_are_accepted(steps):
    assert problems(*steps) == []


@pytest.mark.parametrize(
    ("steps", "field", "cause"),
    [
        ([EACH | {"prompt": "{{ item.txt }}"}], "prompt", "all[*] has no field txt. Did you mean text?"),
        ([EACH | {"when": "item.txt"}], "when", "Did you mean text?"),
        ([{"for_each": "steps.review.output.al"}], "for_each", "Did you mean all?"),
        ([{"for_each": "steps.review.output.verdict"}], "for_each", "must give a list, but"),
        ([{"for_each": "steps.review.result"}], "for_each", "is of type string"),
        ([{"for_each": "{{ payload.all }}"}], "for_each", "Write it without {{ }}."),
        ([{"for_each": "item.all"}], "for_each", "for_each itself has none"),
        ([EACH, {"prompt": "{{ item }}"}], "prompt", "only a step that has for_each has an item"),
        ([EACH | {"output_schema": REVIEW}, {"prompt": "{{ steps.s1.output.verdict }}"}], "prompt", "is a list"),
        ([{"max_parallel": 2}], "max_parallel", "has no for_each"),
    ],
)
def test_a_mistake_is_named_at_its_field(steps, field, cause):
    [(found, message)] = problems(*steps)
    assert (found, cause in message) == (field, True), message
