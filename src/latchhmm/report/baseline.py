"""What an analyst would otherwise fit: boosted trees on counts, and on summaries of the same times
and columns as the model had. They see no order of events."""

from dataclasses import replace

import numpy as np

from latchhmm.data.moments import Examples
from latchhmm.forecast.evidence.cohort import Cohort
from latchhmm.forecast.evidence.contrast import dense
from latchhmm.forecast.evidence.performance import Figures, Performance
from latchhmm.hmm import logistic
from latchhmm.hmm.outputs import Residuals, softmax
from latchhmm.jit import kernel
from latchhmm.latches.learner.binning import Binned
from latchhmm.latches.learner.candidates import Candidates
from latchhmm.latches.triggers import Silence, Span

N_FOLDS = 3
MOST_TO_LEARN_FROM = 16_000
_MOST_TO_JUDGE = 20_000
_DEPTH, _RATE, _PENALTY = 3, 0.15, 5.0
_MOST_TREES, _PATIENCE = 200, 15
_LEAST_TRAVEL = 30  # rate times trees, so that few trees still reach near certainty
_MOST_BINS = 40  # which numbers stay under, and beyond which categories are rare
_MOST_FEATURES = 80  # that one tree tries
_MOST_ADDITIONS = 500_000_000  # to all histograms together, which takes about half a second


def at_most(rows: np.ndarray, most: int) -> np.ndarray:
    """A random sample, the same every time, in the given order."""
    if len(rows) <= most:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def boosted(examples: Examples, is_held_out: np.ndarray | None, is_blind: bool = False) -> Figures:
    """Its quality on the moments held out. With none, each moment is judged by trees that did not
    learn from its group. If it `is_blind`, it knows the stage alone."""
    rows = at_most(np.arange(len(examples)), MOST_TO_LEARN_FROM)
    if is_held_out is not None:
        sides = (~is_held_out, MOST_TO_LEARN_FROM), (is_held_out, _MOST_TO_JUDGE)
        rows = np.union1d(*(at_most(np.flatnonzero(side), most) for side, most in sides))
    sample = examples.take(rows)
    # Events that the model never saw become one more kind.
    symbols, codes = (*sample.events.symbols, ""), sample.events.codes
    events = replace(sample.events, symbols=symbols, codes=codes % np.int32(len(symbols)))
    sample = replace(sample, moments=replace(sample.moments, events=events))
    # A fold with more of a class would be judged by trees that saw less, and rank below chance.
    group = dense(sample.groups)
    fold = np.bincount(group, sample.targets).argsort(kind="stable").argsort()[group] % N_FOLDS
    tests = [fold == k for k in range(N_FOLDS)] if is_held_out is None else [is_held_out[rows]]
    judged = np.flatnonzero(np.any(tests, axis=0))
    binned = Binned(sample.moments, sample.question)
    candidates = Candidates(sample.events, sample.question)
    binned.add(candidates.of_stage() if sample.question.has_stage or not is_blind else ())
    summaries = () if is_blind else candidates.of_one_event()
    binned.add(one for one in summaries if not isinstance(one.set_by, Silence | Span))  # of order
    answers = np.zeros((len(sample), len(sample.classes) or 1))
    for test in tests:
        answers[test] = _answers(binned, sample, test, _MOST_ADDITIONS // len(tests))[test]
    figures = Performance.of(Cohort(sample.take(judged)), answers[judged]).to_json()
    if figures.get("auc") and not len(binned):
        figures["auc"] = 0.5  # Folds differ a little in their shares, which ranks nothing.
    return figures


def _answers(binned: Binned, examples: Examples, is_test: np.ndarray, budget: int) -> np.ndarray:
    """(moments, outputs). A tenth of the other groups says when to stop."""
    targets, loss, rng = examples.targets, logistic.loss_for(examples), np.random.default_rng(0)
    is_checked = ~is_test & (dense(examples.groups) % 10 == 9)
    weights = examples.weights * ~(is_test | is_checked)
    if examples.classes:
        sizes = np.bincount(targets, weights, len(examples.classes)) + 0.5
        start = logistic.logits_of(sizes[None])
    else:
        centre, scale = np.median(targets), logistic.spread(targets)
        targets = (targets - centre) / scale
        is_mean = weights.any() and not examples.question.is_duration
        start = np.full((1, 1), np.average(targets, weights=weights) if is_mean else 0.0)
    scores = np.tile(start, len(targets))
    learnt = np.flatnonzero(weights)
    n_tried = min(len(binned), _MOST_FEATURES)
    n_trees = min(
        budget // (_DEPTH * (2 * len(scores) + 3) * (n_tried * len(learnt) or budget)), _MOST_TREES
    )
    n_trees = max(n_trees, _PATIENCE)
    rate = min(max(_RATE, _LEAST_TRAVEL / n_trees), 0.5)
    best, least, waited = scores, np.inf, 0
    for _ in range(n_trees if n_tried and is_checked.any() else 0):
        each = loss(scores, targets, examples.weights)
        checked, waited = each.losses[is_checked].sum(), waited + 1
        if checked < least:
            best, least, waited = scores, checked, 0
        elif waited > _PATIENCE:
            break
        tried = rng.permutation(len(binned))[:n_tried]
        scores = scores + rate * _tree(binned, tried, each, learnt)
    if not examples.classes:
        return best.T * scale + centre
    return softmax(np.pad(best.T, ((0, 0), (len(examples.classes) - len(best), 0))))


def _tree(binned: Binned, tried: np.ndarray, errors: Residuals, learnt: np.ndarray) -> np.ndarray:
    """(scores, moments): Newton's step in the leaves of one tree, which all scores share."""
    n_scores, rows = len(errors.first), np.arange(len(errors.losses))
    slopes = np.concatenate(errors[1:]).T.take(learnt, axis=0)
    node, n_bins = (
        np.zeros(len(rows), np.int64),
        min(int(binned.layout[tried, 0].max()), _MOST_BINS),
    )
    are_categories = binned.layout[tried, 1] > 0
    everywhere = np.minimum(binned.bins[tried], n_bins - 1)
    bins = everywhere.take(learnt, axis=1)
    for depth in range(_DEPTH):
        sums = np.zeros((2**depth, len(tried), n_bins, 2 * n_scores))
        _histograms(bins, node[learnt], slopes, sums)
        below = sums.cumsum(axis=2)
        left = np.where(are_categories[:, None, None], sums, below)
        sides = np.array([left, below[:, :, -1:] - left])
        steps = -sides[..., :n_scores] / (sides[..., n_scores:] + _PENALTY)
        gains = -(steps * sides[..., :n_scores]).sum(axis=(0, -1))
        f, cut = np.divmod(gains.reshape(len(sums), -1).argmax(axis=1), n_bins)
        own, is_category = everywhere[f[node], rows], are_categories[f][node]
        node = 2 * node + np.where(is_category, own != cut[node], own > cut[node])
    leaves = steps[:, np.arange(len(f)), f, cut].swapaxes(0, 1).reshape(-1, n_scores)
    return leaves[node].T


@kernel
def _histograms(bins: np.ndarray, node: np.ndarray, slopes: np.ndarray, sums: np.ndarray) -> None:
    for f in range(len(bins)):
        for m in range(len(node)):
            cell = sums[node[m], f, bins[f, m]]
            for k in range(len(cell)):
                cell[k] += slopes[m, k]
