import json

from playwright.async_api import expect

from tests.support.agent import frame, says, streams
from tests.support.pages import field, fill, press, shows, unfold
from tests.support.users import GITHUB, MANUAL

DISGUISED, SPELLED = "\u202egnigats\u202c\x1b", "[U+202E]gnigats[U+202C][U+001B]"


def asks(**question):
    return streams(frame("input_required", interrupt_id="i", **question))


async def answers_given(page, owner):
    await press(page, "Approve")
    await shows(page, "Thanks.")
    return json.loads(owner.deployment.agent.resumes[-1].body["resume_data"])["values"]


async def test_a_gate_shows_the_whole_message_in_the_inbox_and_on_its_run(page, owner):
    task = await owner.create(GITHUB, playbook=await owner.publish({"prompt": "Do it.", "approval": True}))
    run_id, shown = await task.accept({"issue": "Delete it all."}), []
    await owner.approval_of(run_id)
    for path in ("inbox", f"runs/{run_id}"):
        await page.goto(path)
        await unfold(page, "What the agent will be sent")
        await expect(page.locator("form pre")).to_contain_text("Delete it all.")
        shown.append(await page.locator("form pre").text_content())
    await press(page, "Approve")
    assert shown == [(await task.called())[0].message] * 2


async def test_characters_that_disguise_a_gate_or_a_tool_call_are_spelled_out(page, owner):
    step = {"prompt": f"Wipe\r\n\t{DISGUISED}", "approval": {"message": f"Wipe {DISGUISED}?"}}
    tool = asks(type="tool_approval", tool_name=DISGUISED, tool_args={"cluster": "\u202egnigats\u202c"})
    task = await owner.create(MANUAL, tool, playbook=await owner.publish(step))
    await page.goto(f"runs/{await task.start()}")
    await expect(page.locator("form .verbatim")).to_have_text(f"Wipe {SPELLED}?")
    await unfold(page, "What the agent will be sent")
    assert await page.locator("form pre").text_content() == f"Wipe\n\t{SPELLED}"
    await press(page, "Approve")
    await expect(page.locator("form .label code")).to_have_text(SPELLED)
    assert json.loads(await page.locator("form pre").last.text_content()) == {"cluster": "[U+202E]gnigats[U+202C]"}


async def test_a_disguised_choice_is_spelled_out_but_answered_as_it_was_offered(page, owner):
    form = asks(type="form_input", fields=[{"field_name": DISGUISED, "field_values": [DISGUISED], "required": True}])
    await page.goto(f"runs/{await (await owner.create(MANUAL, form, says('Thanks.'))).start()}")
    await field(page, SPELLED).select_option(label=SPELLED)
    assert await answers_given(page, owner) == {DISGUISED: DISGUISED}


async def test_each_kind_of_field_gives_the_agent_exactly_what_was_entered(page, owner):
    kinds = {
        "where": ("multiselect", ["Paris, France", "Rome, Italy", "Oslo"]),
        "tags": ("multiselect", []),
        "sure": ("boolean", ["true", "false"]),
        "agreed": ("boolean", ["yes", "no"]),
        "id": ("number", []),
        "share": ("number", ["0.50", "1"]),
        "offset": ("number", []),
    }
    fields = [
        {"field_name": name, "field_type": kind, "field_values": choices, "required": True}
        for name, (kind, choices) in kinds.items()
    ]
    task = await owner.create(MANUAL, asks(type="form_input", fields=fields), says("Thanks."))
    await page.goto(f"runs/{await task.start()}")
    for city in ("Paris, France", "Oslo"):
        await field(page, city).check()
    await field(page, "sure").check()
    await field(page, "agreed").select_option("no")
    await fill(page, {"tags": 'a, "b, c"', "id": "1234567890123456789", "share": "0.50", "offset": " -007 "})
    assert await answers_given(page, owner) == {
        "where": "Paris, France, Oslo",
        "tags": "a, b, c",
        "sure": "true",
        "agreed": "no",
        "id": "1234567890123456789",
        "share": "0.50",
        "offset": "-7",
    }


async def test_an_agents_defaults_are_shown_and_can_be_emptied_and_answers_outlive_a_reload(page, owner):
    fields = [
        {"field_name": "branch", "default_value": "main"},
        {"field_name": "note", "default_value": "Routine"},
        {"field_name": "force", "field_type": "boolean", "default_value": True},
        {"field_name": "zones", "field_type": "multiselect", "field_values": ["a", "b", "c"], "default_value": "a, b"},
    ]
    task = await owner.create(MANUAL, asks(type="form_input", fields=fields), says("Thanks."))
    await page.goto(f"runs/{await task.start()}")
    await expect(field(page, "branch (optional)")).to_have_value("main")
    await fill(page, {"note (optional)": ""})
    await field(page, "a").uncheck()
    await page.reload()
    assert await answers_given(page, owner) == {"branch": "main", "note": "", "force": "Yes", "zones": "b"}
