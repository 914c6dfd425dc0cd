from collections import Counter
from datetime import UTC, datetime, timedelta

from hypothesis import given, settings
from hypothesis import strategies as st

from app.execution.limits.fair_share import ConcurrencyLimits, Waiter, foremost, share

START = datetime(2030, 1, 1, tzinfo=UTC)
seeded = settings(derandomize=True, deadline=None, max_examples=200)
owners = st.lists(st.sampled_from("abcd"), max_size=14)
any_limits = st.builds(ConcurrencyLimits, st.integers(1, 5), st.integers(1, 9))


def wants_of(names, partition="waiting"):
    """The first has waited longest."""
    return [Waiter(name, f"{partition}-{place}", START + timedelta(seconds=place)) for place, name in enumerate(names)]


def held_by(names, limits):
    return list(share([], wants_of(names, "running"), limits).values())


def winners(held, waiting, limits):
    return "".join(waiter.workspace for waiter in share(held_by(held, limits), wants_of(waiting), limits))


def test_a_freed_slot_goes_to_the_owner_with_the_fewest_however_long_others_have_waited():
    assert winners("aab", "abc", ConcurrencyLimits(per_owner=4, overall=4)) == "c"


def test_among_equals_the_longest_wait_wins():
    assert winners("ab", "bab", ConcurrencyLimits(per_owner=4, overall=3)) == "b"


def test_an_owner_at_the_limit_holds_up_nobody():
    assert winners("aa", "aab", ConcurrencyLimits(per_owner=2, overall=9)) == "b"


def test_nothing_is_granted_while_more_is_held_than_a_lowered_limit_allows():
    held = held_by("aabb", ConcurrencyLimits(per_owner=2, overall=4))
    assert share(held, wants_of("c"), ConcurrencyLimits(per_owner=1, overall=3)) == {}


@seeded
@given(owners, owners, any_limits)
def test_every_slot_has_numbers_of_its_own_within_the_limits(running, waiting, limits):
    held = held_by(running, limits)
    granted = share(held, wants_of(waiting), limits)
    slots = [*held, *granted.values()]
    assert len({slot.overall for slot in slots}) == len(slots)
    assert len({(slot.workspace, slot.in_workspace) for slot in slots}) == len(slots)
    assert all(slot.overall in range(limits.overall) and slot.in_workspace in range(limits.per_owner) for slot in slots)
    assert all(
        (slot.workspace, slot.partition) == (waiter.workspace, waiter.partition) for waiter, slot in granted.items()
    )


@seeded
@given(owners, owners, any_limits)
def test_a_run_is_left_waiting_only_at_a_limit_and_never_for_an_owner_who_had_more(running, waiting, limits):
    held, waiters = held_by(running, limits), wants_of(waiting)
    granted = share(held, waiters, limits)
    counts = Counter(slot.workspace for slot in [*held, *granted.values()])
    for left in (waiter for waiter in waiters if waiter not in granted):
        assert counts.total() == limits.overall or counts[left.workspace] == limits.per_owner
        assert all(counts[winner.workspace] - 1 <= counts[left.workspace] for winner in granted)
        assert all(winner.since < left.since for winner in granted if winner.workspace == left.workspace)


@seeded
@given(owners, owners, any_limits)
def test_a_worker_that_knows_only_the_foremost_waiters_shares_alike(running, waiting, limits):
    held, waiters = held_by(running, limits), wants_of(waiting)
    assert list(share(held, foremost(waiters, limits), limits)) == list(share(held, waiters, limits))
