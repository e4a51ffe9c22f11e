import numpy as np
import pytest

from latchhmm import LatchDetector, read_events
from latchhmm.data.events import encode
from latchhmm.data.moments import Moments
from latchhmm.discover.dependencies import CONTEXT, find_dependencies
from latchhmm.discover.mining.occurrences import Occurrences
from latchhmm.latches.latch import Latch
from latchhmm.latches.latching import Latches
from latchhmm.latches.triggers import Event
from tests.discover.processes import latch_task, markov_chain


def found_in(cases, units=None):
    events = encode(cases)
    return events, find_dependencies(Occurrences(events, np.ones(len(events), bool)), units)


def spelt(cases):
    events, found = found_in(cases)
    parts = ((one.earlier, one.since, [one.at], [one.next]) for one in found)
    return [tuple("".join(events.symbols[c] for c in codes) for codes in one) for one in parts]


def fillers(rng, least=3, most=8):
    return rng.choice(["c", "d"], rng.integers(least, most + 1)).tolist()


@pytest.mark.parametrize(("n", "gap"), [(2000, (6, 6)), (1000, (5, 50)), (60, (1000, 1000))])
def test_the_latch_task_has_its_dependency_and_no_other(n, gap):
    assert spelt(latch_task(np.random.default_rng(0), n, *gap)) == [("A", "", "E", "U")]


def test_what_the_last_few_events_show_is_no_long_term_dependency():
    assert spelt(latch_task(np.random.default_rng(0), 500, 1, 1)) == []


@pytest.mark.parametrize("order", [0, 1, 2])
@pytest.mark.parametrize("lengths", [(12, 12), (5, 40)])
def test_markov_chains_have_none(order, lengths):
    assert spelt(markov_chain(np.random.default_rng(order), 1500, order, 6, *lengths)) == []


def test_an_optional_step_is_found_though_it_also_shifts_the_position():
    rng = np.random.default_rng(0)
    cases = [
        ["s", *["X"] * x, *fillers(rng, 4, 4), "E", "UV"[x]] for x in rng.integers(2, size=300)
    ]
    assert spelt(cases) == [("X", "", "E", "V")]


def test_either_of_two_events_may_set_the_latch():
    rng = np.random.default_rng(0)
    firsts = rng.choice(list("ABCD"), 600)
    [(earlier, _, at, following)] = spelt([[x, *fillers(rng), "E", "UV"[x > "B"]] for x in firsts])
    assert ("".join(sorted(earlier)), at, following) in [("AB", "E", "U"), ("CD", "E", "V")]


def flip_flop(rng, n):
    cases = []
    for _ in range(n):
        case, is_on = ["B"], False
        for _ in range(8):
            if rng.random() < 0.4:
                is_on = not is_on
                case.append("BA"[is_on])
            case += [*fillers(rng), "E", "VU"[is_on]]
        cases.append(case)
    return cases


def test_a_latch_that_is_cleared_is_found_and_counted_as_the_engine_counts_it():
    events, found = found_in(flip_flop(np.random.default_rng(0), 150))
    one = found[0]
    assert {events.symbols[code] for code in (*one.earlier, *one.since)} == {"A", "B"}
    latch = Latch(Event(events=one.earlier), cleared_by=one.since)
    moments = Moments.at_every_step(events)
    holds = Latches([latch], len(events.symbols)).at(moments)[:, 0] > 0
    steps = np.flatnonzero((events.codes == one.at) & (moments.seen > CONTEXT))
    chosen = events.codes[steps + 1] == one.next
    assert (one.steps, one.share) == (holds[steps].sum(), chosen[holds[steps]].mean())
    assert (one.share, one.otherwise) == (1.0, 0.0)


def test_parallel_work_comes_after_a_real_gap():
    rng, cases = np.random.default_rng(0), []
    for x in rng.integers(2, size=800):
        branches = [iter("pqrs"), iter("wxyz")]
        mixed = [next(branches[b]) for b in rng.permutation([0, 1] * 4)]
        cases.append(["AB"[x], *mixed, "J", "K", "E", "UV"[x]])
    events, found = found_in(cases)
    assert events.symbols[found[0].at] == "E"
    assert [one.is_parallel for one in found] == [False] + [True] * (len(found) - 1)
    assert len(found) > 1


def test_what_a_few_groups_share_is_not_enough():
    rng, group = np.random.default_rng(0), np.arange(400) % 4
    cases = [
        ["AB"[g % 2], *fillers(rng), "E", "UV"[int(rng.random() < p)]]
        for g, p in zip(group, np.array([0.1, 0.9, 0.6, 0.7])[group], strict=True)
    ]
    assert len(found_in(cases)[1]) == 1
    assert found_in(cases, group)[1] == []


def test_a_declaration_goes_to_the_budget_owner_if_its_permit_did(shared):
    log = read_events(shared / "data" / "unlabelled" / "permit_injected.csv.gz")
    first = LatchDetector().fit(log).rules().to_json()["dependencies"][0]
    assert first["earlier"] == ["Permit APPROVED by BUDGET OWNER"]
    assert first["next"] == "Declaration APPROVED by BUDGET OWNER"
    assert first["share"] > 0.8 > 0.1 > first["otherwise"]
