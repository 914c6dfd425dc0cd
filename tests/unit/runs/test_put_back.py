from app.agents.interface import Ending
from app.agents.transcript import Transcript
from app.definitions.tasks.models import Task
from app.kit.clock import now
from app.runs.drafts import draft
from app.runs.machine import calls, outcomes
from app.runs.machine.calls import Recording
from app.runs.machine.outcomes import MOST_LOSSES
from app.runs.models import Lease, State
from tests.support.users import task_body

LEASE = Lease(partition="t", overall=0, workspace="w", in_workspace=0, token="x", expires_at=now(), journaled=True)


def stopped(run, times, *, worker_lost=True, progressed=False):
    recording = Recording(Transcript(), progressed=progressed)
    for _ in range(times):
        run = calls.record(calls.begin(run, LEASE, "ana@example.com", None, now()), recording, Ending.UNKNOWN, now())
        run = outcomes.put_back(run, recording, None, now(), worker_lost=worker_lost)
    return run


def test_a_run_that_keeps_losing_its_workers_ends_unless_it_gets_further():
    run = stopped(draft(Task(id="t", owner_id="ana@example.com", **task_body()), "manual"), MOST_LOSSES - 1)
    run = stopped(stopped(run, MOST_LOSSES, worker_lost=False), MOST_LOSSES, progressed=True)
    assert (run.state, len(run.attempts), run.scheduling.retries) == (State.QUEUED, 1, 0)
    run = stopped(run, MOST_LOSSES - 1)
    assert (run.state, "workers in a row" in run.error) == (State.FAILED, True)
