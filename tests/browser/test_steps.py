"""Conditions, structured output and memory, without a line of JSON."""

from playwright.async_api import expect

from tests.support.agent import says
from tests.support.forms import has_error, save_task
from tests.support.pages import field, fill, press, shows
from tests.support.users import MANUAL

FINDINGS = {
    "type": "array",
    "maxItems": 5,
    "items": {"type": "object", "properties": {"line": {"type": "integer", "minimum": 1}}, "required": ["line"]},
}
REVIEW = {
    "type": "object",
    "properties": {"findings": FINDINGS, "owner": {"type": ["string", "null"]}},
    "additionalProperties": False,
}


async def test_a_schema_is_edited_as_fields_and_keeps_what_the_form_does_not_show(page, owner):
    task = await owner.create(output_schema=REVIEW)
    await page.goto(f"tasks/{task.id}/edit")
    await field(page, "Tell the agent its last result").check()
    await field(page, "What the agent should put here").first.fill("The worst first.")
    await press(page, "Add output field")
    await press(page, "Save changes")
    await shows(page, "Give the field a name.")
    await field(page, "Field name").last.fill("verdict")
    await field(page, "Only these values").last.fill("fine, risky")
    await save_task(page)

    saved = await task.read()
    findings, verdict = FINDINGS | {"description": "The worst first."}, {"type": "string", "enum": ["fine", "risky"]}
    properties = REVIEW["properties"] | {"findings": findings, "verdict": verdict}
    assert saved["output_schema"] == REVIEW | {"properties": properties, "required": ["verdict"]}
    assert saved["remember"]
    await page.goto(f"tasks/{task.id}/definition")
    await shows(page, "“fine” or “risky”")


async def test_a_branch_is_written_checked_and_shown(page, owner, refusals):
    refusals.add(422)
    playbook = await owner.publish({"name": "triage", "prompt": "Classify."}, {"name": "fix", "prompt": "Fix."})
    await page.goto(f"playbooks/{playbook}")
    await page.locator("summary", has_text="Structured output").first.click()
    await press(page, "Add output field")
    await fill(page, {"Field name": "kind"})
    await field(page, "Run this step only if").last.fill("steps.triage.output.knd == 'bug'")
    await press(page, "Save and publish")
    await shows(page, "Did you mean kind?")
    await field(page, "Run this step only if").last.fill("steps.triage.output.kind == 'bug'")
    await press(page, "Save and publish")
    await shows(page, "Version 2 is published.")
    await page.locator("summary", has_text="Version 2").click()
    await shows(page, "Only if steps.triage.output.kind == 'bug'")

    answer = says('{"kind": "<b>question</b>", "findings": [{"line": 3, "fixed": false}, {"line": 8, "fixed": true}]}')
    run = await (await owner.create(MANUAL, answer, playbook=playbook)).run()
    await page.goto(f"runs/{run['run_id']}")
    await expect(page.locator(".timeline > li").last).to_contain_text("Skipped")
    await shows(page, "gave false; steps.triage.output.kind is")
    await expect(page.locator("dl.value").first.locator("dd").first).to_have_text("<b>question</b>")


async def test_a_tool_step_is_written_with_an_argument_in_each_row(page, owner, refusals):
    refusals.add(422)
    playbook = await owner.publish({"tool": "github.add_comment", "arguments": {"labels": ["bug"], "draft": False}})
    await page.goto(f"playbooks/{playbook}")
    await expect(field(page, "Prompt")).to_be_hidden()
    await press(page, "Add argument")
    await field(page, "Argument").last.fill("body")
    await field(page, "Value").last.fill("{{ steps.review.result }}")
    await press(page, "Save and publish")
    await has_error(field(page, "Value").last, "no earlier step")
    await field(page, "Value").last.fill("{{ payload.title }}")
    await press(page, "Save and publish")
    await shows(page, "Version 2 is published.")
    [step] = (await owner.get(f"/playbooks/{playbook}"))["steps"]
    assert step["arguments"] == {"labels": ["bug"], "draft": False, "body": "{{ payload.title }}"}


async def test_lists_and_objects_in_arguments_are_written_without_json(page, owner, refusals):
    refusals.add(422)
    given = {"id": 2**60 + 1, "comments": [{"name": "a"}]}
    playbook = await owner.publish({"tool": "github.add_review", "arguments": given})
    await page.goto(f"playbooks/{playbook}")
    await press(page, "Add field")
    await field(page, "Field").last.fill("line")
    await field(page, "Type").last.select_option("literal")
    await field(page, "Value").last.fill("seven")
    await press(page, "Save and publish")
    await has_error(field(page, "Value").last, "Write a number")
    await field(page, "Value").last.fill("7")
    await field(page, "Value").nth(-2).fill("{{ steps.review.result }}")
    await press(page, "Save and publish")
    await has_error(field(page, "Value").nth(-2), "no earlier step")
    await field(page, "Value").nth(-2).fill("b")
    await press(page, "Add argument")
    await field(page, "Argument").last.fill("labels")
    await field(page, "Type").last.select_option("elements")
    await page.get_by_role("button", name="Add item").last.click()
    await field(page, "Value").last.fill("bug")
    await press(page, "Save and publish")
    await shows(page, "Version 2 is published.")
    [step] = (await owner.get(f"/playbooks/{playbook}"))["steps"]
    assert step["arguments"] == given | {"comments": [{"name": "b", "line": 7}], "labels": ["bug"]}
