"""An A2A agent built with the official SDK. The first word of a message says what it does."""

import asyncio
from contextlib import asynccontextmanager

from a2a.helpers.proto_helpers import new_data_part, new_task, new_text_message
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, Part, TaskState
from starlette.applications import Starlette

from tests.support.serving import serve


def thought(text):
    return Part(text=text, metadata={"adk_thought": True})


class SdkAgent(AgentExecutor):
    def __init__(self):
        self.url = None
        self.turns = []  # the SDK's RequestContext for each message
        self.cancelled = []  # task ids
        self.go_on = asyncio.Event()  # what "wait" waits for

    async def execute(self, context, queue):
        self.turns.append(context)
        text = context.get_user_input()
        if text == "chat":
            await queue.enqueue_event(new_text_message("Hello.", context_id=context.context_id))
            return
        task = TaskUpdater(queue, context.task_id, context.context_id)

        def saying(words):
            return task.new_agent_message([Part(text=words)])

        if context.current_task:
            await asyncio.sleep(0.2)  # meanwhile the task still shows its question
            await task.complete(saying(f"Heard: {text}"))
            return
        await queue.enqueue_event(new_task(context.task_id, context.context_id, TaskState.TASK_STATE_SUBMITTED))
        await task.start_work(saying("Looking."))
        await self._work(text.split()[0], task, saying)

    async def _work(self, order, task, saying):
        match order:
            case "ask":
                await task.requires_input(saying("Which branch?"))
            case "propose":
                await task.add_artifact([Part(text="A plan.")])
                await task.requires_input(saying("Which branch?"))
            case "hang":
                await asyncio.Event().wait()
            case "wait":
                await self.go_on.wait()
                await task.add_artifact([Part(text="Waited.")])
                await task.complete()
            case "report":
                await asyncio.sleep(0.3)  # so that a poll sees the first message
                await task.start_work(saying("Do not deploy."))
                await task.start_work(task.new_agent_message([thought("That went well.")]))
                await task.complete()
            case "think":
                await task.add_artifact([thought("Is it safe?")])
                await task.add_artifact([thought("It seems so."), Part(text="Safe.")])
                await task.complete()
            case "attach":
                await task.add_artifact([Part(text="See the file."), Part(raw=bytes(5 * 2**20), filename="core")])
                await task.complete()
            case "failed" | "reject" | "requires_auth" | "cancel" as ending:
                await task.add_artifact([Part(text="So far")])
                await getattr(task, ending)(saying("No luck."))
            case _:
                await task.add_artifact([Part(text="A draft.")], "report")
                await task.add_artifact([Part(text="All ")], "report")
                await task.add_artifact([Part(text="good.")], "report", append=True)
                await task.add_artifact([new_data_part({"ok": True})], "facts")
                await task.complete(saying("Finished."))

    async def cancel(self, context, queue):
        self.cancelled.append(context.task_id)
        await TaskUpdater(queue, context.task_id, context.context_id).cancel()


@asynccontextmanager
async def running_a2a_agent(*, streaming=True, version="1.0"):
    agent, app = SdkAgent(), Starlette()
    async with serve(app) as agent.url:
        card = AgentCard(
            name="Reviewer",
            description="Reviews.",
            version="1",
            capabilities=AgentCapabilities(streaming=streaming),
            supported_interfaces=[
                AgentInterface(url=f"{agent.url}/rpc", protocol_binding="JSONRPC", protocol_version=version)
            ],
        )
        handler = DefaultRequestHandler(agent, InMemoryTaskStore(), card)
        rpc = create_jsonrpc_routes(handler, "/rpc", enable_v0_3_compat=version == "0.3")
        app.router.routes += [*create_agent_card_routes(card), *rpc]
        yield agent
        await handler.aclose()
