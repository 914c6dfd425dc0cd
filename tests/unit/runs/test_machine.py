"""The promises, held against the state machine through any order of dispatches, outcomes, crashes and commands."""

import json
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from operator import or_

import bson
from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from app.agents.interface import Ending, Outcome
from app.agents.questions import Question, ToolCall
from app.agents.transcript import Transcript
from app.definitions.playbooks.models import Draft, PlaybookRef, Version
from app.definitions.tasks.models import Task
from app.kit.clock import now
from app.kit.errors import Conflict
from app.runs.approvals import Decision
from app.runs.drafts import draft
from app.runs.machine import approvals, calls, commands, lifecycle, outcomes, steps
from app.runs.machine.calls import Recording
from app.runs.machine.next_action import Action, next_action, withdraw
from app.runs.machine.outcomes import RETRIES, RetryPolicy
from app.runs.message import message_for
from app.runs.models import Lease, Reason, State
from app.runs.storage.documents import read_run, run_fields, update_between
from tests.support.users import task_body

POLICY = RetryPolicy(timedelta(seconds=2), dispatch_wait=timedelta(seconds=60), approval_ttl=timedelta(seconds=100))
WAIT = {"wait_for": {"event_type": "done", "correlation": {"path": "id", "value": "1"}, "timeout_seconds": 100}}
AGENT_STEPS = st.fixed_dictionaries(
    {
        "prompt": st.sampled_from(["Go.", "Go on from {{ previous.time }} to {{ run.time }}."]),
        "approval": st.booleans(),
        "read_only": st.booleans(),
        "output_schema": st.sampled_from([None, {"$comment": "Anything."}]),
    }
)
WHENS = st.fixed_dictionaries({"when": st.sampled_from([None, "`true`", "`false`"])})
CALL = {"prompt": "", "tool": "notes.add", "arguments": {"$set": {"a.b": "{{ run.time }}"}}}
STEPS = st.builds(or_, AGENT_STEPS | st.builds(or_, AGENT_STEPS, st.just(CALL)) | st.just(WAIT), WHENS)
QUESTION = Question(kind="tool_approval", tools=[ToolCall(name="merge", arguments="{}")])
UNSENT = (Ending.UNAVAILABLE, Ending.NOT_STARTED)


def through_bson(document):
    return bson.decode(bson.encode(document), bson.CodecOptions(tz_aware=True))


class Promises(RuleBasedStateMachine):
    """The run lives in a document, as in MongoDB. What the world has seen is kept apart from it, to compare."""

    @initialize(plan=st.lists(STEPS, max_size=3), read_only=st.booleans(), remember=st.booleans())
    def admit(self, plan, read_only, remember):
        own = {} if plan else {"read_only": read_only, "remember": remember}
        self.task = Task(id="t", owner_id="ana@example.com", **own, **task_body())
        if plan:
            definition = Draft(name="Plan", steps=[step | {"name": f"s{place}"} for place, step in enumerate(plan)])
            self.version = Version(
                playbook_id="p", version=1, definition=definition.finished(), published_by="ana", published_at=now()
            )
            self.task = self.task.model_copy(update={"playbook": PlaybookRef(id="p")})
        run = draft(self.task, "manual")
        self.document, self.now = through_bson(run_fields(run) | {"_id": run.run_id}), run.queued_at
        self.calling = None  # the run as the worker that is calling its agent has it
        self.event_came = False
        self.agent_was_called = False
        self.may_have_acted = set()  # steps, since a person last asked for a repeat
        self.finished_steps = set()
        self.conditions = {}  # by step, whether its `when` held
        self.outputs = {}  # by step
        self.prompts = {}  # by step
        self.tries = Counter()  # by step, since a person last stepped in
        self.asked_for = {}  # by approval, whose run it was when it asked
        self.gate_opened_for = {}  # by step, the owner whose run was approved
        self.answers_heard = set()

    @property
    def run(self):
        return read_run(self.document)

    def tick(self):
        self.now += timedelta(milliseconds=1)
        return self.now

    def save(self, before, after):
        """Every run comes back from its document as it was, whichever fields were written to get there."""
        assert self.document["version"] == before.version
        unseen_changes = self.run != before
        update = update_between(before, after)
        kept = {key: value for key, value in self.document.items() if key not in update.get("$unset", ())}
        self.document = through_bson(kept | update["$set"])
        self.asked_for = {each.id: after.workspace for each in after.approvals} | self.asked_for
        if not unseen_changes:
            assert self.run.model_dump() == read_run(through_bson(run_fields(after))).model_dump()
            assert self.document == through_bson(run_fields(after) | {"_id": after.run_id})
            assert (self.run.steps, self.run.calls, self.run.approvals) == (after.steps, after.calls, after.approvals)

    @precondition(lambda self: not self.calling)
    @rule()
    def dispatch(self):
        while not self.calling and (action := next_action(run := self.run, self.task, self.tick())):
            self.save(run, self.perform(action, run))

    def perform(self, action, run):
        match action:
            case Action.RECOVER:
                recovered = calls.record(run, Recording(Transcript()), Ending.UNKNOWN, self.now)
                return outcomes.interrupt(recovered, run.cancelled_by, "Lost.", POLICY, self.now)
            case Action.FINALIZE:
                return lifecycle.end_finalizing(run, [], self.now)
            case Action.HAND_OVER:
                return commands.hand_over(run, self.task, self.now)
            case Action.WITHDRAW:
                return withdraw(run, self.task, self.now)
            case Action.LOAD_PLAYBOOK:
                return steps.load_playbook(run, self.version)
            case Action.LOAD_PREVIOUS:
                assert not run.attempts, "no step sees another `previous` than the first did"
                return steps.load_previous(run, draft(self.task, "manual", response_full="Before."))
            case Action.EVALUATE_WHEN:
                return self.evaluate_when(run)
        return self.work_on_step(action, run)

    def evaluate_when(self, run):
        assert run.step not in self.conditions, "a condition is evaluated once"
        self.conditions[run.step] = run.current_step.when == "`true`"
        if self.conditions[run.step]:
            return steps.let_run(run)
        self.finished_steps.add(run.step)
        return steps.skip(run, "It gave false.", self.now)

    def work_on_step(self, action, run):
        assert not run.current_step.when or self.conditions[run.step], "nothing of a step precedes its condition"
        match action:
            case Action.BEGIN_WAIT:
                return steps.begin_wait(run, self.now)
            case Action.CHECK_EVENT if self.event_came:
                self.event_came = False
                self.finished_steps.add(run.step)
                return steps.end_wait(run, f"event {run.step}", "{}", self.now)
            case Action.CHECK_EVENT:
                return steps.keep_waiting(run, self.now)
            case Action.REQUEST_APPROVAL:
                return steps.request_approval(run, POLICY.approval_ttl, self.now)
        return self.begin_call(run)

    def begin_call(self, run):
        lease = Lease(partition="t", overall=0, workspace=run.workspace, in_workspace=0, token="w", expires_at=self.now)
        self.calling = calls.begin(run, lease, self.task.owner_id, None, self.now)
        step = run.agent_step
        assert run.workspace == self.task.workspace
        sent = message_for(self.calling)
        assert self.prompts.setdefault(run.step, sent) == sent, "a retry or a resumption is sent the same message"
        assert self.finished_steps == set(range(run.step)), "steps go in order, and one that finished is not repeated"
        if approvals.answer_due(self.calling):
            assert run.latest_approval.status in ("approved", "rejected")
            assert run.latest_approval.id not in self.answers_heard, "a decision is used once"
        else:
            assert step.read_only or run.step not in self.may_have_acted, "no call is repeated unasked"
            assert not step.approval or self.gate_opened_for.get(run.step) == run.workspace, "no gate is passed"
        return self.calling

    def reach_agent(self, run):
        self.agent_was_called = True
        self.may_have_acted.add(run.step)
        if approvals.answer_due(run):
            self.answers_heard.add(run.latest_approval.id)

    @precondition(lambda self: self.run.in_queue)
    @rule(chance=st.randoms(use_true_random=True))  # still seeded; Hypothesis's own draws favour the first endings
    def go_on(self, chance):
        """Several calls in a row, with approvals given and backoffs waited out, so that runs get far."""
        for _ in range(chance.randint(1, 8)):
            if chance.random() < 0.1:
                self.hand_over(moves_runs=True)
            if self.calling:
                ending = chance.choice([*Ending, *UNSENT, Ending.ASKED, Ending.DONE])
                self.end_call(ending, chance.choice(["", "Done."]), chance.choice([None, None, None, 500]))
            elif self.run.state is State.WAITING_APPROVAL:
                self.decide(chance.choice(["approve", "approve", "approve", "reject"]), 1)
            else:
                self.sleep_until_due()

    def end_call(self, ending, text, retry_after):
        run, self.calling, transcript = self.calling, None, Transcript()
        if ending not in UNSENT:
            self.reach_agent(run)
            transcript.say(text)
        if ending is Ending.DONE:
            self.finished_steps.add(run.step)
        if ending in (Ending.NOT_STARTED, Ending.UNKNOWN) and not approvals.answer_due(run):
            self.tries[run.step] += 1
        outcome = Outcome(ending, "So it went.", QUESTION if ending is Ending.ASKED else None, retry_after)
        if ending is Ending.DONE and run.agent_step.output_schema:
            self.outputs[run.step] = {"$step": run.step}
            outcome = replace(outcome, output=json.dumps(self.outputs[run.step]))
        self.save(run, outcomes.conclude(run, outcome, Recording(transcript, 0, self.now), POLICY, self.tick()))
        self.save(self.run, commands.catch_up(self.run, run.workspace, self.now))
        if ending is Ending.DONE and run.plan.playbook:
            assert self.run.steps[run.step].result == text, "a step's result is what the agent said, and nothing else"

    @precondition(lambda self: self.calling and self.calling.workspace == self.task.workspace)
    @rule()
    def lose_worker(self):
        self.reach_agent(self.calling)
        self.calling = None
        self.dispatch()

    @precondition(lambda self: self.run.scheduling.not_before)
    @rule()
    def sleep_until_due(self):
        self.now = max(self.now, self.run.scheduling.not_before or self.now)
        self.dispatch()

    @precondition(lambda self: self.run.event_wait)
    @rule()
    def send_event(self):
        self.event_came = True
        self.save(self.run, steps.note_arrival(self.run, self.tick()))

    @precondition(lambda self: self.run.approvals)
    @rule(verdict=st.sampled_from(["approve", "approve", "reject"]), back=st.sampled_from([1, 1, 1, 2]))
    def decide(self, verdict, back):
        run = self.run
        approval = run.approvals[-back:][0]
        with suppress(Conflict):
            decided = approvals.decide(run, approval.id, Decision(decision=verdict), "ana", self.tick())
            assert (decided is not run) == (approval.status == "pending"), "only a pending approval can be decided"
            if decided is not run and (approval.kind, verdict) == ("gate", "approve"):
                self.gate_opened_for[approval.step] = self.asked_for[approval.id]
            self.save(run, decided)

    @precondition(lambda self: self.run.state in (State.FAILED, State.NEEDS_REVIEW))
    @rule()
    def resume(self):
        self.save(self.run, commands.resume(self.run, self.task, "ana", self.tick()))
        for since_asked in (self.may_have_acted, self.tries, self.gate_opened_for):
            since_asked.clear()

    @precondition(lambda self: len(self.run.attempts) > 1)  # or most runs would end before they had done much
    @rule()
    def cancel(self):
        with suppress(Conflict):
            self.save(self.run, commands.cancel(self.run, "ana", self.tick()))

    @rule(moves_runs=st.booleans())
    def hand_over(self, moves_runs):
        self.task = self.task.model_copy(update={"owner_id": f"x{self.task.owner_id}"})
        self.tries.clear()
        if moves_runs and self.run.in_queue:
            self.save(self.run, commands.hand_over(self.run, self.task, self.tick()))

    @rule(enabled=st.sampled_from([True, True, False]))
    def enable_or_disable(self, enabled):
        self.task = self.task.model_copy(update={"enabled": enabled})

    @invariant()
    def states_tell_the_truth(self):
        run = self.run
        assert not run.unreadable
        assert not (run.state is State.SKIPPED and self.agent_was_called)
        skipped = {index for index, held in self.conditions.items() if not held}
        at_end = bool(run.steps) and len(self.finished_steps) == len(run.steps)
        assert (run.state is State.SUCCESS) == (at_end and self.finished_steps != skipped)
        assert (run.reason is Reason.ALL_STEPS_SKIPPED) == (at_end and self.finished_steps == skipped)
        assert skipped == {index for index, step in enumerate(run.steps) if step.skip_reason}
        assert skipped.isdisjoint(each.step for each in (*run.attempts, *run.approvals))
        assert not at_end or run.output == self.outputs.get(max(self.outputs, default=None))
        assert (run.state is State.RUNNING) == bool(run.scheduling.lease)
        assert run.state.finished == bool(run.finished_at)
        assert all(count <= 1 + RETRIES for count in self.tries.values())

    @invariant()
    def nothing_is_left_open(self):
        run = self.run
        pending = [each for each in run.approvals if each.status == "pending"]
        assert pending == (run.approvals[-1:] if run.state is State.WAITING_APPROVAL else [])
        assert all(each.finished_at for each in (run.attempts if run.state.finished else run.attempts[:-1]))

    @invariant()
    def no_run_is_stuck(self):
        run = self.run
        assert not run.in_queue or next_action(run, self.task, self.now) or run.scheduling.not_before > self.now


TestPromises = seed(15)(Promises).TestCase
TestPromises.settings = settings(
    max_examples=200, stateful_step_count=30, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
