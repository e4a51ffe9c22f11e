"""Leads for labelled cases: the inputs that a small decision tree needs.

The tree is never the model. It says, without any Baum-Welch, whether a few inputs decide much of
the label, and which.
"""

from dataclasses import replace

import numpy as np

from latchhmm.control import one_blas_thread
from latchhmm.hmm.search import tuning
from latchhmm.hmm.search.description import entropy
from latchhmm.hmm.search.splits import CaseSplit, Node
from latchhmm.hmm.steps import Steps


class Tree:
    def __init__(self, steps: Steps, hints: np.ndarray, groups: np.ndarray) -> None:
        """Each of the `groups` of cases is a root. They are the states of the model so far."""
        self._steps = steps
        common = steps.commonest_inputs(tuning.TREE_INPUTS)
        self._tested = np.union1d(common, hints[: tuning.TREE_INPUTS])
        self._leaves: dict[Node, CaseSplit | None] = {}  # each with its best split so far
        self._probed: set[Node] = set()
        self._named: frozenset[int] = frozenset()
        self.saved = self._saved_jointly = 0.0  # nats; jointly, by tests of several inputs
        with one_blas_thread():
            self._first_loss = self._add_leaves(np.arange(len(steps)), groups)
            self._is_hidden = not any(self._leaves.values())  # No plain test splits a root.
            self._grow()

    @property
    def inputs(self) -> np.ndarray:
        return np.array(sorted(self._named), np.int64)

    @property
    def suspects(self) -> np.ndarray:
        """The inputs that best split each mixed leaf, though chance could do as well."""
        with one_blas_thread():
            named = [leaf.plain().inputs for leaf in self._leaves if len(leaf.totals) > 1]
        return np.array(sorted(frozenset().union(*named)), np.int64)

    @property
    def is_sharp(self) -> bool:
        """Whether the labels look like one rule and some noise, not like a sum of many causes."""
        if self._is_hidden and self.saved > tuning.CLEAR_SAVING:
            return True
        if self.saved <= tuning.FAINT_SHARE * self._first_loss:
            return False
        if self._saved_jointly > tuning.JOINT_SHARE * self._first_loss:
            return True
        has_few_leads = len(self._named) <= tuning.FEW_LEADS
        if self.saved > tuning.SHARP_SHARE * self._first_loss:
            return has_few_leads or self._is_noise_even
        return has_few_leads and self._is_noise_even

    def loss_on(self, class_counts: np.ndarray) -> float:
        """The nats that the leaves would lose on the data that the sample stands for."""
        labels = self._steps.labels
        weights = self._steps.weights
        n = len(class_counts)
        counts = np.array([np.bincount(labels[x.rows], weights[x.rows], n) for x in self._leaves])
        return float(entropy(counts * class_counts / np.maximum(counts.sum(axis=0), 1e-9)).sum())

    @property
    def _is_noise_even(self) -> bool:
        """Whether labels are wrong about as often in one leaf as in another."""
        counts = np.array([(leaf.totals.max(), leaf.totals.sum()) for leaf in self._leaves])
        counts[:, 1] -= counts[:, 0]
        apart = entropy(counts).sum()
        together = entropy(counts.sum(axis=0))
        return bool(together - apart < len(counts) + tuning.UNEVEN_SHARE * apart)

    def _grow(self) -> None:
        """Take the most telling split while any beats chance, then try the dearer tests."""
        most_inputs = min(self._steps.n_outputs + tuning.SPARE_LEADS, tuning.MOST_AUTO_VALUES)
        # A weak split is often a side effect of an interaction, and would name the wrong inputs.
        for root, split in self._leaves.items():
            if split and split.gain < tuning.WEAK_SHARE * root.loss:
                self._probe(root)
        for _ in range(tuning.TREE_SPLITS):
            while not any(self._leaves.values()):
                if not (leaf := self._to_probe()):
                    return
                self._probe(leaf)
            splits = {leaf: split for leaf, split in self._leaves.items() if split}
            leaf, split = max(splits.items(), key=lambda item: item[1].gain)
            if len(self._named | split.inputs) > most_inputs:
                return
            del self._leaves[leaf]
            saved = leaf.loss - self._add_leaves(leaf.rows, split.parts)
            self._named |= split.inputs
            self.saved += saved
            if len(split.inputs) > 1:
                self._saved_jointly += saved

    def _to_probe(self) -> Node | None:
        is_hopeful = len(self._named) <= tuning.FEW_LEADS or self.is_sharp
        share = tuning.PROBED_SHARE if is_hopeful else tuning.JOINT_SHARE
        least = max(share * self._first_loss, tuning.LEAST_LOSS)
        leaves = (leaf for leaf in self._leaves if leaf not in self._probed and leaf.loss > least)
        return max(leaves, key=lambda leaf: leaf.loss, default=None)

    def _probe(self, leaf: Node) -> None:
        self._probed.add(leaf)
        self._leaves[leaf] = _best(self._leaves[leaf], leaf.after_trigger(), leaf.interaction())

    def _add_leaves(self, rows: np.ndarray, parts: np.ndarray) -> float:
        """Returns their loss."""
        leaves = [Node(self._steps, self._tested, rows[parts == part]) for part in np.unique(parts)]
        for leaf in leaves:
            self._leaves[leaf] = _best(leaf.plain()) if leaf.loss > tuning.LEAST_LOSS else None
        return sum(leaf.loss for leaf in leaves)


def thinned(steps: Steps, rng: np.random.Generator) -> Steps:
    """A sample in which weights still count cases, and rare classes are kept whole."""
    wanted = min(tuning.TREE_CASES, tuning.TREE_STEPS * len(steps) // len(steps.inputs))
    wanted = max(wanted, tuning.TREE_FEWEST_CASES)
    if len(steps) <= wanted:
        return steps
    of_class = np.bincount(steps.labels, steps.weights)[steps.labels]
    quota = of_class.max()
    expected = steps.weights
    while np.minimum(expected, 1).sum() > wanted:
        quota *= 0.7
        expected = steps.weights * np.minimum(quota / of_class, 1)
    kept = np.flatnonzero(rng.random(len(steps)) < expected)
    return replace(steps.take(kept), weights=np.maximum(expected[kept], 1))


def _best(*splits: CaseSplit | None) -> CaseSplit | None:
    return max((s for s in splits if s and s.gain > 0), key=lambda s: s.gain, default=None)
