"""The promises, held for each item of a list through any order of outcomes, crashes and commands."""

import json
from collections import Counter
from contextlib import suppress
from datetime import timedelta

from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from app.agents.interface import Ending, Outcome
from app.agents.transcript import Transcript
from app.agents.usage import Usage
from app.definitions.playbooks.models import Draft, PlaybookRef, Version
from app.definitions.tasks.models import Task
from app.kit.clock import now
from app.kit.errors import Conflict
from app.runs.approvals import Decision
from app.runs.drafts import draft
from app.runs.items import DONE, Item
from app.runs.machine import approvals, calls, commands, items, lifecycle, outcomes, steps
from app.runs.machine.calls import Recording
from app.runs.machine.next_action import Action, next_action, withdraw
from app.runs.message import message_for
from app.runs.models import Lease, Reason, State
from app.runs.storage.documents import read_run, run_fields
from tests.support.users import task_body
from tests.unit.runs.test_machine import POLICY, QUESTION, UNSENT, through_bson

STEPS = st.fixed_dictionaries(
    {
        "max_parallel": st.integers(1, 3),
        "read_only": st.booleans(),
        "approval": st.sampled_from([None, None, {"message": "All?"}, {"message": "{{ item }}?"}]),
    }
)
CHANCE = st.randoms(use_true_random=True)  # still seeded; Hypothesis's own draws favour the first endings


class Promises(RuleBasedStateMachine):
    """It stands where `FanOut` does. The run and its items live in documents, apart from what the world has seen."""

    @initialize(step=STEPS, count=st.integers(0, 5))
    def admit(self, step, count):
        own = {"name": "each", "for_each": "payload", "prompt": "{{ item }}"}
        definition = Draft(name="Plan", steps=[step | own]).finished()
        version = Version(playbook_id="p", version=1, definition=definition, published_by="ana", published_at=now())
        self.task = Task(id="t", owner_id="ana@example.com", playbook=PlaybookRef(id="p"), **task_body())
        self.run, self.count = steps.load_playbook(draft(self.task, "manual"), version), count
        self.now, self.step = self.run.queued_at, self.run.agent_step
        self.documents = {}
        self.working = False
        self.calling = {}  # by item, its run as the worker has it
        self.finished, self.may_have_acted, self.answers_heard = set(), set(), set()
        self.gate_opened_for = {}  # by item, or None for the whole step: the owner whose run was approved
        self.tries = Counter()
        self.calls_paid = 0

    def tick(self):
        self.now += timedelta(milliseconds=1)
        return self.now

    def save(self, run):
        self.run = read_run(through_bson(run_fields(run) | {"_id": run.run_id}))

    def save_item(self, own):
        self.documents[own.item] = through_bson(Item.of(own).model_dump(exclude_defaults=True))

    @property
    def stored(self):
        return [Item(**each) for each in self.documents.values()]

    @property
    def owns(self):
        return [items.run_of(item, self.run, 0) for item in self.stored if item.state not in DONE]

    def dispatch(self):
        while not self.working and (action := next_action(run := self.run, self.task, self.tick())):
            match action:
                case Action.FINALIZE:
                    self.save(lifecycle.end_finalizing(run, [], self.now))
                case Action.HAND_OVER:
                    self.save(commands.hand_over(run, self.task, self.now))
                case Action.WITHDRAW:
                    self.save(withdraw(run, self.task, self.now))
                case Action.REQUEST_APPROVAL:
                    self.save(steps.request_approval(run, POLICY.approval_ttl, self.now))
                case Action.LIST_ITEMS:
                    assert not self.documents, "the list is evaluated once"
                    run, listed = items.list_items(run, [(str(index), None) for index in range(self.count)], self.now)
                    self.documents = {item.index: through_bson(item.model_dump()) for item in listed}
                    self.save(run)
                case _:
                    self.take_up(run)

    def take_up(self, run):
        self.lease = Lease(partition="t", overall=0, workspace="", in_workspace=0, token="w", expires_at=self.now)
        self.save(calls.begin(run, self.lease, self.task.owner_id, None, self.now))
        self.working = True
        for item in self.stored:
            own = items.run_of(item, self.run, 0)
            if own.state not in DONE and (after := items.refresh(item, own, self.run, self.task, self.now)) is not own:
                self.save_item(after)

    def due(self):
        return [own for own in items.ready(self.owns, self.run) if items.is_due(own, self.now)]

    def begin_item(self, own):
        match next_action(own, self.task, self.tick()):
            case Action.WITHDRAW:
                return self.save_item(withdraw(own, self.task, self.now))
            case Action.REQUEST_APPROVAL:
                return self.save_item(steps.request_approval(own, POLICY.approval_ttl, self.now))
        begun = calls.begin(steps.at_step(own, 0), self.lease, self.task.owner_id, None, self.now)
        assert message_for(begun) == str(own.item)
        assert own.item not in self.finished, "an item that is done is not repeated"
        if approvals.answer_due(begun):
            assert begun.latest_approval.id not in self.answers_heard, "a decision is used once"
            assert approvals.find(self.run, begun.latest_approval.id).item == own.item
        else:
            assert self.step.read_only or own.item not in self.may_have_acted, "no call is repeated unasked"
            gate = own.item if self.step.gates_each_item else None
            assert not self.step.approval or self.gate_opened_for.get(gate) == own.workspace, "no gate is passed"
        self.calling[own.item] = begun
        return self.save_item(begun)

    def reach_agent(self, own):
        self.may_have_acted.add(own.item)
        if approvals.answer_due(own):
            self.answers_heard.add(own.latest_approval.id)

    def end_item(self, own, ending):
        transcript, usage = Transcript(), None
        if ending not in UNSENT:
            self.reach_agent(own)
            transcript.say(f"Did {own.item}.")
            usage, self.calls_paid = Usage(calls=1), self.calls_paid + 1
        if ending is Ending.DONE:
            self.finished.add(own.item)
        if ending in (Ending.NOT_STARTED, Ending.UNKNOWN) and not approvals.answer_due(own):
            self.tries[own.item] += 1
        outcome = Outcome(ending, "So it went.", QUESTION if ending is Ending.ASKED else None)
        self.save_item(outcomes.conclude(own, outcome, Recording(transcript, 0, self.now, usage), POLICY, self.tick()))

    def leave(self):
        run = items.account(
            self.run, self.owns, [item.usage for item in self.stored if item.usage], self.now, self.tick()
        )
        stopped = items.stop(run, self.owns, run.cancelled_by, self.now)
        self.save(stopped or items.complete(run, self.stored, self.now))
        self.working = False

    @precondition(lambda self: self.run.in_queue)
    @rule(chance=CHANCE)
    def go_on(self, chance):
        for _ in range(chance.randint(1, 20)):
            if self.run.state is State.WAITING_APPROVAL and chance.random() < 0.8:
                self.decide(chance.choice(["approve", "approve", "approve", "reject"]))
            elif not self.working:
                self.now = max(self.now, self.run.scheduling.not_before or self.now)
                self.dispatch()
            elif self.due() and not self.run.cancelled_by and chance.random() < 0.7:
                self.begin_item(self.due()[0])
            elif self.calling:
                ending = chance.choice([*Ending, *UNSENT, Ending.ASKED, *[Ending.DONE] * 5])
                self.end_item(self.calling.pop(chance.choice(list(self.calling))), ending)
            else:
                self.leave()

    def decide(self, verdict):
        approval = self.run.approvals[-1]
        with suppress(Conflict):
            self.save(approvals.decide(self.run, approval.id, Decision(decision=verdict), "ana", self.tick()))
            if (approval.kind, verdict) == ("gate", "approve"):
                self.gate_opened_for[approval.item] = self.run.workspace

    @precondition(lambda self: self.working)
    @rule()
    def lose_worker(self):
        for own in self.calling.values():
            self.reach_agent(own)
        for own in (each for each in self.owns if each.scheduling.lease):
            recovered = calls.record(own, Recording(Transcript()), Ending.UNKNOWN, self.tick())
            self.save_item(outcomes.interrupt(recovered, own.cancelled_by, "Lost.", POLICY, self.now))
        self.calling.clear()
        self.leave()

    @precondition(lambda self: self.run.state in (State.FAILED, State.NEEDS_REVIEW))
    @rule()
    def resume(self):
        """It speaks for the items that had failed, and for those that the run had asked about."""
        run, told = self.run, {State.FAILED, self.run.state}
        self.may_have_acted -= {item.index for item in self.stored if item.state in told}
        if run.latest_approval and run.latest_approval.status == "expired":
            self.may_have_acted.discard(run.latest_approval.item)
        self.save(commands.resume(run, self.task, "ana", self.tick()))
        self.gate_opened_for.pop(None, None)
        self.tries.clear()

    @precondition(lambda self: len(self.run.attempts) > 1)  # or most runs would end before they had done much
    @rule()
    def cancel(self):
        with suppress(Conflict):
            self.save(commands.cancel(self.run, "ana", self.tick()))

    @precondition(lambda self: not self.working)
    @rule()
    def hand_over(self):
        self.task = self.task.model_copy(update={"owner_id": f"x{self.task.owner_id}"})
        self.tries.clear()
        self.dispatch()

    @invariant()
    def states_tell_the_truth(self):
        run = self.run
        assert len(self.calling) <= self.step.max_parallel
        assert {item.index for item in self.stored if item.state is State.SUCCESS} == self.finished
        assert all(count <= 1 + outcomes.RETRIES for count in self.tries.values())
        if run.state is State.SUCCESS:
            assert json.loads(run.result) == run.steps[0].output == [f"Did {index}." for index in range(self.count)]
        if not self.working:
            assert (run.usage.calls if run.usage else 0) == self.calls_paid
        if run.state.finished and any(item.state is State.NEEDS_REVIEW for item in self.stored):
            assert run.state is not State.FAILED, "no review is hidden"
            assert run.reason is Reason.OUTCOME_UNKNOWN or "is unknown" in run.error
        if run.reason is Reason.APPROVAL_REJECTED and run.approvals[-1].item is not None:
            assert {item.reason for item in self.stored if item.state is State.FAILED} == {run.reason}

    @invariant()
    def no_run_is_stuck(self):
        run = self.run
        assert not run.in_queue or next_action(run, self.task, self.now) or run.scheduling.not_before > self.now


TestPromises = seed(15)(Promises).TestCase
TestPromises.settings = settings(
    max_examples=100, stateful_step_count=20, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
