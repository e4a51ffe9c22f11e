"""The search on outputs at every step, judged on sequences far longer than it trained on."""

from functools import partial

import numpy as np
import pytest

from benchmarks import step_tasks
from benchmarks.step_tasks import accuracy, last_accuracy
from latchhmm import IOHMM, MIOFHMM
from latchhmm.control import Control
from latchhmm.data.events import encode
from latchhmm.hmm.search.leads import leads_of
from latchhmm.hmm.search.problem import Problem
from latchhmm.hmm.steps import Steps
from latchhmm.hmm.structure import Structure
from latchhmm.paper import tasks


def is_never_rewritten(model):
    return all(
        (block.moves == block.structure.staying)[:, block.structure.rows.stay != 0].all()
        for block in model.model_.blocks
    )


@pytest.mark.parametrize("soft", [False, True])
@pytest.mark.parametrize(
    ("train", "test"),
    [
        (partial(tasks.latch, lag=20), partial(tasks.latch, lag=2000)),
        (tasks.order, partial(tasks.order, length=2000)),
        (tasks.value, partial(tasks.value, length=2000)),
        (tasks.marker, partial(tasks.marker, a=1)),
    ],
    ids=["latch", "order", "value", "marker"],
)
def test_the_papers_tasks_end_in_hard_crisp_latches(train, test, soft):
    rng = np.random.default_rng(0)
    seen, fresh = train(rng, 800), test(rng, 40)
    model = MIOFHMM(soft=soft, random_state=0).fit(seen.inputs, seen.outputs)
    assert last_accuracy(model.predict(fresh.inputs), list(fresh.outputs)) == 1
    assert model.model_.is_crisp
    assert model.converged_
    assert is_never_rewritten(model)


@pytest.mark.parametrize(
    ("task", "model"),
    [
        (step_tasks.last_value, MIOFHMM(soft=True)),
        (step_tasks.door, MIOFHMM(soft=True)),
        (step_tasks.door, IOHMM(3)),
        (step_tasks.memory_and_parity, MIOFHMM(1, 3, n_free=1)),
        (partial(step_tasks.many_things, n_things=3), MIOFHMM()),
    ],
    ids=["last value", "door", "door by an IOHMM", "memory and parity", "three things"],
)
def test_tasks_beyond_the_paper(task, model):
    rng = np.random.default_rng(0)
    model.set_params(random_state=0).fit(*task(rng, 300, length=40))
    X, Y = task(rng, 20, length=2000)
    assert accuracy(model.predict(X), Y) == 1


@pytest.mark.parametrize("seed", range(1, 6))
def test_a_soft_latch_is_not_rewritten_merely_to_be_smaller(seed):
    seen = tasks.order(np.random.default_rng(seed), 500)
    assert is_never_rewritten(MIOFHMM(soft=True, random_state=seed).fit(seen.inputs, seen.outputs))


def test_a_trigger_that_sometimes_fails_stays_random():
    rng = np.random.default_rng(0)
    X = np.where(rng.random((600, 12)) < 0.1, "go", "-")
    Y = ((X == "go") & (rng.random(X.shape) < 0.7)).cumsum(axis=1) > 0
    model = MIOFHMM(random_state=0).fit(X, Y)
    (predicted,) = model.predict_proba([["-"] * 500 + ["go", "-"]])
    assert predicted[499, 1] < 0.01
    assert predicted[-1, 1] == pytest.approx(0.7, abs=0.06)


def test_a_rule_that_first_occurrences_do_not_reveal_is_still_found():
    """One question asks whether A came, and another whether just one of B and C did."""
    rng = np.random.default_rng(0)
    has = rng.random((600, 3)) < 0.5
    X = [[*rng.permutation(np.where(row, list("ABC"), "-")), "?", "!"] for row in has]
    Y = [[None, None, None, a, b ^ c] for a, b, c in has]
    assert accuracy(MIOFHMM(random_state=0).fit(X, Y).predict(X), Y) == 1


def test_leads_name_the_inputs_and_contexts_that_matter():
    sample = tasks.latch(np.random.default_rng(0), 500, lag=30)
    steps = Steps.paired(encode(sample.inputs), encode(sample.outputs))
    problem = Problem(steps, np.random.default_rng(0), Control(), Structure.of())
    inputs, contexts = (
        [sample.inputs.symbols[x] for x in part] for part in leads_of(problem.no_latch())
    )
    assert (inputs, contexts) == (["A", "B"], ["E"])
