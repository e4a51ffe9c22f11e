"""Models built by hand, of every kind that fitting makes."""

import numpy as np

from latchhmm.data.events import encode
from latchhmm.data.moments import Examples, Moments
from latchhmm.forecast.evidence.gathering import Models, gather_evidence
from latchhmm.forecast.evidence.search import Finder
from latchhmm.hmm.blocks import Block, Gate
from latchhmm.hmm.outputs import AdditiveOutput, NumberOutput, TableOutput
from latchhmm.hmm.structure import Component, Structure
from latchhmm.latches import prediction
from latchhmm.latches.latch import Latch
from latchhmm.latches.model import RuleModel
from latchhmm.latches.rules import Rule, Test
from latchhmm.latches.triggers import Comparison, Delay, Event, Value

EVENTS = tuple("ABCDEF")
CLASSES = ("fine", "fraud")
HOSTILE = (
    "<script>alert(1)</script>",
    'a"b\\N\\',
    "{x|y}",
    "[red]&amp;",
    "\x1b[31m\x02\n\u202e",
    "--><img src=x onerror=alert(1)>",
)


def free(size):
    return Structure.of(Component("free", size))


def block(structure, step, gates=(), events=EVENTS):
    """A crisp block. `step(values, event)` gives the components' next values."""
    rows = structure.rows
    after = [
        [step(tuple(structure.values[s]), event)[c] for s, c in zip(*rows[:2], strict=True)]
        for event in events
    ]
    moves = np.eye(structure.width)[after]
    acts = np.flatnonzero((moves != structure.staying).any(axis=(1, 2)))
    return Block(structure, acts, moves[acts], tuple(Gate(*gate) for gate in gates))


def latch(on, *gates, events=EVENTS):
    return block(Structure.latches(2), lambda _, event: [int(event in on)], gates, events)


def last_event(remembered, events=EVENTS):
    def step(_, event):
        return [remembered.index(event) + 1 if event in remembered else 0]

    return block(free(len(remembered) + 1), step, events=events)


def soft_latch(chances):
    codes = np.array([EVENTS.index(event) for event in chances])
    return Block(Structure.latches(2), codes, np.array([[[1 - p, p]] for p in chances.values()]))


def table(one, risk, events=EVENTS, classes=CLASSES):
    """`risk(values)` is the probability of the second class."""
    p = np.array([float(risk(tuple(values))) for values in one.structure.values])
    return RuleModel(events, classes, (one,), TableOutput(np.column_stack([1 - p, p])[None]))


def additive(blocks, weights, bias=-2.0, events=EVENTS):
    """`weights` has, for each block, the second class's score in each state but the first."""
    scores = np.concatenate([[], *([0, *np.atleast_1d(of_block)] for of_block in weights)])
    by_class = np.column_stack([np.zeros(len(scores)), scores])[None]
    return RuleModel(
        events, CLASSES, tuple(blocks), AdditiveOutput(np.array([[0, bias]]), by_class)
    )


def race_after_trigger(events=EVENTS, classes=CLASSES):
    """After the first A, B comes before any C."""

    def step(values, event):
        return [int(event == "A"), {"B": 1, "C": 2}.get(event, 0) * (values[0] > 0)]

    one = block(Structure.latches(3, 3), step)
    return table(one, lambda values: 0.94 if values[1] == 1 else 0.01, events, classes)


def random_exact(rng, structure, density=0.3, n_levels=3):
    moves = rng.integers(0, structure.width, (len(EVENTS), len(structure.rows.state)))
    moves = np.where(rng.random(moves.shape) < density, moves, structure.rows.stay)
    moves = np.minimum(moves, np.array(structure.sizes)[structure.rows.component] - 1)
    one = Block(structure, np.arange(len(EVENTS)), np.eye(structure.width)[moves])
    levels = rng.random(n_levels)
    return table(one, lambda _: rng.choice(levels))


def random_grown(rng, n_latches, events=EVENTS):
    """Gated latches over a block that holds the last event and over an exact block."""
    blocks = [last_event(events[:3], events), random_exact(rng, Structure.latches(3, 3)).blocks[0]]
    for _ in range(n_latches):
        chosen = rng.choice(len(blocks), rng.choice(3, p=[0.3, 0.5, 0.2]), replace=False).tolist()
        states = [int(rng.integers(blocks[b].structure.n_states)) for b in chosen]
        on = rng.choice(events, rng.integers(1, 3)).tolist()
        blocks.append(latch(on, *zip(chosen, states, strict=True), events=events))
    weights = [rng.normal(size=b.structure.n_states - 1) * (rng.random() < 0.8) for b in blocks]
    return additive(blocks, weights, events=events)


def sequences(rng, n, events=EVENTS, longest=10):
    picks = (rng.integers(len(events), size=rng.integers(longest)) for _ in range(n))
    return [[events[i] for i in pick] for pick in picks]


def predicted(model, X):
    return prediction.predict(model, Moments.at_end(encode(X)))


def sampled(model, n, seed=0, longest=10):
    """Cases labelled by the model itself."""
    rng = np.random.default_rng(seed)
    X = sequences(rng, n, model.input_symbols, longest)
    labels = (rng.random((n, 1)) > predicted(model, X).cumsum(axis=1)[:, :-1]).sum(axis=1)
    return Examples.of_cases(encode(X), labels, model.output_symbols)


def constant(model, examples):
    sizes = np.bincount(examples.targets, examples.weights, len(examples.classes)) + 0.5
    output = AdditiveOutput(np.log(sizes)[None], np.zeros((1, 0, len(sizes))))
    return RuleModel(model.input_symbols, model.output_symbols, (), output)


def evidence(model, trained, held_out, positive=None):
    """As a model file keeps it, had the model been learnt from `trained`."""
    models = Models(model, model, constant(model, trained), len(model.rules))
    return gather_evidence(models, Finder(trained, positive), trained, held_out).to_json()


def measured(model, n=2000):
    return evidence(model, sampled(model, n), sampled(model, n, seed=1), [1])


def shop(output=AdditiveOutput):
    """Rules of times and values, for `SHOP_LOG`."""
    amount = Value(events=(1,), column="amount")
    region = Latch(Value(column="region", is_category=True, is_attribute=True), "last")
    tests = [
        [Test(Latch(Delay(events=(2,), since=0), "most"), Comparison(">", 2 * 86400))],
        [
            Test(Latch(amount, "most"), Comparison(">", 500)),
            Test(region, Comparison("in", among=("north", "east"))),
        ],
        [Test(Latch(amount, "most"), Comparison(">", 700))],
        [Test(Latch(Event(events=(1,))), Comparison(">=", 1), False)],
    ]
    rules, scores = tuple(Rule(tuple(own)) for own in tests), np.array([[[3], [2.5], [2], [1.0]]])
    if output is NumberOutput:
        return RuleModel(
            ("Order", "Payment", "Ship"),
            ("prediction",),
            (),
            output(np.array([[10.0]]), scores),
            rules,
        )
    weights = np.concatenate([0 * scores, scores], axis=2)
    return RuleModel(
        ("Order", "Payment", "Ship"),
        ("fine", "late"),
        (),
        output(np.array([[0, -3.0]]), weights),
        rules,
    )


SHOP_LOG = """case,event,time,amount,region
a,Order,2024-03-01,,north
a,Payment,2024-03-02,720,north
a,Ship,2024-03-10,,north
b,Order,2024-03-01,,south
b,Payment,2024-03-01,20,south
"""
