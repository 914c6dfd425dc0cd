"""A model's tools in the console: calls as they happen, approving one, a write in doubt, and the task's form."""

import json

import pytest
from playwright.async_api import expect

from app.kit.ports import free_port
from tests.support.agent import refuses
from tests.support.deployment import deploy
from tests.support.pages import button, field, fill, press, shows, titled, unfold
from tests.support.scripted import calls_tools, completes

DONE = completes("Done.")


@pytest.fixture(scope="module")
async def service(servers, issuer, agents, tmp_path_factory):
    settings = {"PUBLIC_PORT": str(free_port()), "OIDC_ELIGIBLE_EVERYONE": "true"}
    settings |= {"OIDC_ISSUER": issuer.url, "OIDC_AUDIENCE": issuer.audience} | agents.settings
    async with deploy(servers, tmp_path_factory.mktemp("service"), **settings) as deployment:
        yield deployment


def call_to(page, tool):
    return page.locator(".timeline .tool", has=page.get_by_text(f"notes.{tool}", exact=True))


async def test_calls_show_as_they_happen_and_one_is_judged_by_its_exact_arguments(page, owner, agents, model):
    risky = ("notes.delete_note", {"text": f"<img src=x> \u202e {model.mark}", "id": 2**60 + 1})
    model.plays(calls_tools(model.call("get_note", "hold"), saying="Looking."), calls_tools(risky), DONE)
    await page.goto(f"runs/{await (await owner.create(**model.fields)).start()}")
    await expect(call_to(page, "get_note").locator("summary")).to_contain_text("called")
    agents.tools.release.set()
    await expect(call_to(page, "get_note").locator("summary")).to_contain_text("done")

    asked = page.locator(".card", has=button(page, "Approve"))
    await expect(asked.locator("pre")).to_have_text(
        json.dumps(risky[1], indent=2, ensure_ascii=False).replace("\u202e", "[U+202E]")
    )
    await fill(page, {"Comment (optional)": "Keep it."})
    await press(page, "Reject")
    await expect(call_to(page, "delete_note").locator("summary")).to_contain_text("Rejected")
    await shows(page, "Done.")

    await expect(page.locator("header.page .badge")).to_have_text("Success")  # the list is read once, when it is opened
    await unfold(page, "Every call")
    listed = page.locator(".card", has_text="Every call").locator(".tool > summary")
    await expect(listed).to_contain_text(["100 tokens in", "get_note", "The model", "Rejected", "The model"])
    assert model.made == ["get_note"]


@pytest.mark.parametrize(
    ("where", "answer", "made"), [("inbox", "It happened", []), ("run", "It did not happen", ["add_note"])]
)
async def test_a_person_says_what_became_of_a_write(page, owner, agents, model, where, answer, made):
    agents.tools.instead["tools/call"] = refuses(502)
    run = await (await owner.create(**model.plays(calls_tools(model.call("add_note")), DONE).fields)).run()
    agents.tools.instead.clear()
    await page.goto("inbox" if where == "inbox" else f"runs/{run['run_id']}")

    card = page.locator(".card", has_text="Did this call take effect?")
    await expect(card).to_contain_text("notes.add_note")
    await expect(card.locator("pre")).to_contain_text(model.mark)
    await page.set_viewport_size({"width": 375, "height": 800})
    no, yes = [await card.get_by_role("button", name=name).bounding_box() for name in ("It did not", "It happened")]
    assert (no["y"], no["x"] > 0) == (yes["y"], True)
    await expect(button(page, "Resume")).to_have_count(0)
    if where == "run":
        await expect(call_to(page, "add_note").locator("summary")).to_contain_text("Outcome unknown")
    await press(page, answer)
    await expect(card.locator(".outcome")).to_have_text(f"Resumed by {owner.email}")
    await owner.run_in(run["run_id"], "success")
    assert model.made == made


async def test_the_form_narrows_a_tasks_tools_and_shows_what_is_left(page, owner, model, refusals):
    task = await owner.create(**model.fields)
    await page.goto(f"tasks/{task.id}/edit")
    await unfold(page, "Tools")
    granted = [tool["name"] for tool in (await owner.get("/agents/note-taker/tools"))["tools"]]
    assert "notes.get_note" in granted
    await expect(page.locator(".granted code")).to_have_text(granted)
    refusals.add(422)
    await fill(page, {"Only these tools": "get_note"})
    await press(page, "Save changes")
    await shows(page, "must be a server's name, a dot and a tool's name")

    await fill(page, {"Only these tools": "notes.*e_n*e, notes.ad_*"})
    await expect(page.locator(".granted li")).to_have_text(["notes.delete_noteAsk"])
    await shows(page, f"1 of the agent's {len(granted)}.")
    await shows(page, "No tool matches notes.ad_*.")
    for typed, stored in (("notes.get_*", ["notes.get_*"]), ("none", []), ("", None)):
        await fill(page, {"Only these tools": typed})
        await press(page, "Save changes")
        await titled(page, "Triage")
        assert (await task.read())["tools"] == stored
        await page.goto(f"tasks/{task.id}/edit")
        await expect(field(page, "Only these tools")).to_have_value(typed)
