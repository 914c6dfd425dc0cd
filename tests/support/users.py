"""Callers of the service: a user behind the CAIPE UI's proxy, and GitHub. Requests go to each API replica in turn."""

import hmac
import itertools
import json
import uuid

from tests.support.waiting import eventually

MANUAL = {"type": "manual"}
GITHUB = {"type": "webhook", "provider": "github"}
FINISHED = ("success", "failed", "needs_review", "skipped", "cancelled")


class User:
    def __init__(self, deployment, name, admin):
        self.deployment = deployment
        self.email, self.subject = f"{name}@example.com", f"subject-of-{name.lower()}"
        self.headers = {
            "X-Authenticated-User-Email": self.email,
            "X-Authenticated-User-Sub": self.subject,
            "X-Authenticated-User-Is-Admin": str(admin).lower(),
        }
        self._turn = itertools.count()

    def url(self, path):
        apis = [api for api in self.deployment.apis if api.running]
        return f"http://127.0.0.1:{apis[next(self._turn) % len(apis)].port}/api/v1{path}"

    async def request(self, method, path, body=None, *, headers=None, **options):
        return await self.deployment.http.request(
            method, self.url(path), json=body, headers=self.headers | (headers or {}), **options
        )

    async def call(self, method, path, body=None, **options):
        reply = await self.request(method, path, body, **options)
        assert reply.is_success, f"{method} {path}: {reply.status_code} {reply.text}"
        return reply.json() if reply.content else None

    async def get(self, path, **params):
        return await self.call("GET", path, params=params)

    async def post(self, path, body=None):
        return await self.call("POST", path, body)

    async def create(self, trigger=MANUAL, *replies, **fields):
        """A task with an agent of its own, which gives `replies` in turn."""
        body = task_body(trigger, **fields)
        if replies:
            self.deployment.agent.script(body["dynamic_agent_id"], *replies)
        return TaskHandle(self, await self.post("/tasks", body))

    async def publish(self, *steps, **fields):
        """A published playbook's id. A step is its fields, or just its prompt."""
        steps = [
            {"name": f"step {number}"} | (step if isinstance(step, dict) else {"prompt": step})
            for number, step in enumerate(steps, 1)
        ]
        playbook = await self.post("/playbooks", {"name": "Playbook", "steps": steps} | fields)
        await self.post(f"/playbooks/{playbook['id']}/publish")
        return playbook["id"]

    async def approval_of(self, run_id):
        """The approval that the run waits for."""
        return (await self.run_in(run_id, "waiting_approval"))["approvals"][-1]

    async def decide(self, approval, decision, **fields):
        return await self.request("POST", f"/approvals/{approval['id']}/decision", {"decision": decision} | fields)

    async def run_in(self, run_id, *states):
        """The run, once it is in one of the states."""

        async def reached():
            run = await self.get(f"/runs/{run_id}")
            assert run["state"] in states or run["state"] not in FINISHED, f"It ended as {run['state']}: {run['error']}"
            return run if run["state"] in states else None

        return await eventually(reached, f"run {run_id} to be {states}")

    async def finished(self, run_id):
        return await self.run_in(run_id, *FINISHED)


def task_body(trigger=MANUAL, **fields):
    agent = f"agent-{uuid.uuid4().hex[:8]}"
    return {"name": "Triage", "dynamic_agent_id": agent, "prompt": "Triage this.", "trigger": trigger} | fields


class TaskHandle:
    def __init__(self, owner, created):
        self.owner, self.created = owner, created
        self.id, self.agent_id = created["id"], created["dynamic_agent_id"]
        self.path = f"/tasks/{self.id}"
        self.secret = created.get("webhook_setup", {}).get("secret")

    @property
    def calls(self):
        return self.owner.deployment.agent.calls_to(self.agent_id)

    @property
    def workflow(self):
        return self.owner.deployment.temporal.get_workflow_handle(f"task-{self.id}")

    @property
    def schedule(self):
        return self.owner.deployment.temporal.get_schedule_handle(self.id)

    async def read(self):
        return await self.owner.get(self.path)

    async def stored(self):
        return await self.owner.deployment.database.autonomous_tasks.find_one({"_id": self.id})

    async def synced(self):
        """Waits until its workflow, its Schedule and its runs match it. A request waits only a second for that."""
        tasks = self.owner.deployment.database.autonomous_tasks
        await eventually(lambda: tasks.find_one({"_id": self.id, "synced": True}), "the task's sync")

    async def update_stored(self, update):
        """Changes the document as another writer would. The new revision keeps an edit under way from undoing it."""
        tasks = self.owner.deployment.database.autonomous_tasks
        await tasks.update_one({"_id": self.id}, update | {"$inc": {"revision": 1}})

    async def edit(self, **fields):
        return await self.owner.call("PUT", self.path, await self.read() | fields)

    async def delete(self):
        await self.owner.call("DELETE", self.path)

    async def start(self, body=None):
        return (await self.owner.post(f"{self.path}/run", body))["run_id"]

    async def run(self, body=None):
        return await self.owner.finished(await self.start(body))

    async def runs(self, **params):
        """Oldest first."""
        return (await self.owner.get(f"{self.path}/runs", **params))[::-1]

    async def called(self, times=1):
        await eventually(lambda: len(self.calls) >= times, f"{times} calls to the agent")
        return self.calls

    async def send(self, body, headers, suffix=""):
        return await self.owner.deployment.http.post(
            self.owner.url(f"/hooks/{self.id}{suffix}"), content=body, headers=headers
        )

    async def deliver(self, body=None, *, delivery=None, event="issues", secret=None, **headers):
        """Sends `body` as GitHub would."""
        raw = body if isinstance(body, bytes) else json.dumps({"action": "opened"} if body is None else body).encode()
        return await self.send(raw, github_headers(raw, secret or self.secret, delivery, event) | headers)

    async def accept(self, body=None, **options):
        reply = await self.deliver(body, **options)
        assert reply.status_code == 202, reply.text
        return reply.json()["run_id"]


def github_headers(body, secret, delivery=None, event="issues"):
    return {
        "Content-Type": "application/json",
        "X-GitHub-Event": event,
        "X-GitHub-Delivery": delivery or str(uuid.uuid4()),
        "X-Hub-Signature-256": "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest(),
    }


def context_of(call):
    """The JSON that followed the prompt."""
    return json.loads(call.message.split("\n\nContext:\n", 1)[1])
