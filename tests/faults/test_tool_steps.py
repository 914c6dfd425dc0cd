"""A worker is killed while tool steps read and write."""

import os
import signal

from tests.support.waiting import eventually


async def test_a_tool_steps_read_is_made_again_and_its_write_is_not(launch, tool_agents):
    service = await launch(**tool_agents.settings)
    owner = service.user()

    async def held_in(tool):
        model = tool_agents.script()
        calls = [model.call("add_note"), model.call(tool, "hold"), model.call("get_note")]
        playbook = await owner.publish(*({"tool": name, "arguments": arguments} for name, arguments in calls))
        run_id = await (await owner.create(playbook=playbook, **model.fields)).start()
        await eventually(lambda: len(model.made) == 2, "the second call")
        return model, run_id

    (reader, reading), (writer, writing) = await held_in("get_note"), await held_in("add_note")
    os.kill(service.workers[0].pid, signal.SIGKILL)
    tool_agents.tools.release.set()
    await service.add_worker()

    await owner.run_in(reading, "success")
    assert (await owner.run_in(writing, "needs_review"))["unknown_write"]["tool"] == "notes.add_note"
    await owner.post(f"/runs/{writing}/resume", {"outcome": "happened"})
    await owner.run_in(writing, "success")
    assert reader.made == ["add_note", "get_note", "get_note", "get_note"]
    assert writer.made == ["add_note", "add_note", "get_note"]
