"""A model, taken apart into findings: its rules, and sets of states that share an effect."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from latchhmm.forecast.evidence.holding import Selector
from latchhmm.forecast.evidence.rates import Rate
from latchhmm.forecast.evidence.record import FeatureCounts, Support
from latchhmm.forecast.explain.explainer import Explainer
from latchhmm.hmm.outputs import TableOutput, softmax
from latchhmm.latches.blocks.surrogates import Surrogate
from latchhmm.latches.language.conditions import Condition, condition_of
from latchhmm.latches.language.wording import say

_NO_EFFECT = 1e-12
_LEAST_REFERENCE = 0.1
_ALIKE = 3.0  # standard errors


@dataclass(eq=False)
class Finding:
    explainer: Explainer = field(repr=False)
    block: int  # -1 for a rule
    nodes: list[int]  # states of the block's graph
    values: np.ndarray  # (classes,) the probabilities, or what is added to the scores
    rule: int | None = None  # its position among the model's rules
    label: int = 0  # the class to speak of
    effect: float = 0.0  # on that class's log-odds, or on the number
    raises: bool = True  # whether training cases had more of it than their stage explains
    gain: float = 0.0  # Pratt's measure: its effect times its covariance with the classes
    importance: float = 0.0  # its share of the model's effect
    is_ordinary: bool = False  # whether it says no more than "otherwise, nothing special"
    support: Support | None = None

    @cached_property
    def states(self) -> np.ndarray:
        """Positions among the model's features."""
        first_state = self.explainer.model.first_state
        if self.rule is not None:
            return first_state[-1:] + self.rule
        members = self.explainer.graph(self.block).members
        own = [member for node in self.nodes for member in members[node]]
        return first_state[self.block] + np.array(own)

    @cached_property
    def description(self) -> tuple[Condition, str]:
        if self.rule is not None:
            model = self.explainer.model
            condition = condition_of(self.explainer.rules[self.rule], len(model.input_symbols))
            return condition, say(condition, self.explainer.names)
        return self.explainer.describe(self.block, self.nodes)

    @property
    def is_approximate(self) -> bool:
        return self.rule is None and not self.explainer.model.blocks[self.block].is_crisp

    @property
    def is_stage(self) -> bool:
        """Whether it only says how far a case has got, where cases are judged at many stages."""
        if self.rule is None or not self.explainer.evidence.question.has_stage:
            return False
        return self.explainer.rules[self.rule].is_stage

    @property
    def is_shown(self) -> bool:
        """Whether it held up or, where nothing was tested, could have."""
        if self.support is not None:
            return self.support.is_finding
        return not (self.is_ordinary or self.is_stage)

    @property
    def surrogate(self) -> Surrogate | None:
        return self.explainer.surrogate(self.block, self.nodes[0]) if self.nodes else None

    @property
    def selector(self) -> Selector:
        tests = None if self.surrogate is None else self.surrogate.tests
        is_claimed = self.support is None or self.support.is_proposed
        return Selector(tuple(self.states.tolist()), self.label, tests, is_claimed)

    @property
    def rate(self) -> Rate | None:
        """As it was when the model was fitted."""
        if self.support is not None:
            return self.support.rate
        if (measured := self.explainer.evidence.measured) is None:
            return None
        own = self.counted(measured) if self.surrogate is None else self.surrogate.counts
        return Rate.of_counts(own, measured.classes, self.label)

    def counted(self, counts: FeatureCounts) -> np.ndarray:
        """(classes,): the cases in which it holds."""
        return counts.states[self.states].sum(axis=0)


class Findings:
    """With a table output, exactly one finding holds and gives the probabilities. With an
    additive output, each that holds adds its values to `base`. Those `shown` come first."""

    def __init__(self, explainer: Explainer) -> None:
        self.explainer, output = explainer, explainer.model.output
        self.is_number = output.is_number
        self.all: list[Finding] = []
        if isinstance(output, TableOutput):
            groups = self._groups(0)
            self.base = groups[0].values
            self.all = groups if len(groups) > 1 else []
        else:
            self.base = output.bias[0].copy()
            for b in range(len(explainer.model.blocks)):
                self._add_relative(self._groups(b))
            weights = output.weights[0, explainer.model.first_state[-1] :]
            self.all += [Finding(explainer, -1, [], row, i) for i, row in enumerate(weights)]
        self._rank()
        self.shown = [finding for finding in self.all if finding.is_shown]

    @cached_property
    def shares(self) -> np.ndarray:
        """(classes,): how common each class is, or else what an empty case gets."""
        if (trained := self.explainer.evidence.trained) is not None:
            return trained.classes / trained.classes.sum()
        return self.base if self.explainer.is_table else softmax(self.base[None])[0]

    def log_odds(self, scores: np.ndarray) -> np.ndarray:
        """(classes,): what `scores` do to each class against the rest, or to the number."""
        if len(scores) == 1:
            return scores * self.is_number

        def of_others(logs: np.ndarray) -> np.ndarray:
            ends = (np.logaddexp.accumulate([-np.inf, *part[:-1]]) for part in (logs, logs[::-1]))
            return np.logaddexp(next(ends), next(ends)[::-1])

        logs = np.log(self.shares + 1e-12)
        return scores - of_others(logs + scores) + of_others(logs)

    def _groups(self, b: int) -> list[Finding]:
        graph, outputs = self.explainer.graph(b), self.explainer.outputs(b)[0]
        alike: dict[object, list[int]] = defaultdict(list)
        for node, members in enumerate(graph.members):
            alike[tuple(outputs[members[0]]) if graph.automaton else node].append(node)
        return [
            Finding(self.explainer, b, nodes, outputs[graph.members[nodes[0]][0]])
            for nodes in alike.values()
        ]

    def _add_relative(self, groups: list[Finding]) -> None:
        """Effects are told against the start, unless few cases stay there."""
        reference, trained = groups[0], self.explainer.evidence.trained
        has_stage = self.explainer.evidence.question.has_stage  # Then every case begins there.
        if trained is not None and len(groups) > 2 and not has_stage:
            sizes = [group.counted(trained).sum() for group in groups]
            if sizes[0] < _LEAST_REFERENCE * sum(sizes):
                reference = groups[int(np.argmax(sizes))]
        zero = reference.values
        self.base += zero
        for group in groups:
            group.values = group.values - zero
            if (abs(group.values[0]) if self.is_number else np.ptp(group.values)) > _NO_EFFECT:
                self.all.append(group)

    def _rank(self) -> None:
        evidence, is_table = self.explainer.evidence, self.explainer.is_table
        trained = evidence.trained
        supports = {support.features: support for support in evidence.supports or ()}
        by_feature = None if trained is None else _excess(trained, self.shares)
        for finding in self.all:
            effect = finding.values - (self.shares if is_table else finding.values @ self.shares)
            effect = finding.values if self.is_number else effect
            excess = effect if by_feature is None else by_feature[finding.states].sum(axis=0)
            finding.gain = float(effect @ excess)
            raised = np.where(effect > 0, effect * np.maximum(excess, 1e-12), -1)
            y = evidence.positive[0] if len(evidence.positive) == 1 else int(raised.argmax())
            finding.support = supports.get(tuple(finding.states.tolist()))
            finding.label = y = y if finding.support is None else finding.support.label
            finding.raises = bool(excess[y] > 0)
            if finding.support is not None and finding.support.is_finding:
                rate = finding.support.rate
                finding.raises = rate.total > rate.usual * rate.cases
            finding.effect = float((effect if is_table else self.log_odds(finding.values))[y])
        total = sum(abs(finding.gain) for finding in self.all) or 1.0
        for finding in self.all:
            finding.importance = abs(finding.gain) / total
        if is_table and evidence.question.has_stage:
            for finding in self.all:  # What holds from the start of every case tells nothing.
                finding.is_ordinary = 0 in finding.nodes
        elif is_table and self.all and trained is not None:
            self._mark_ordinary(trained)
        self.all.sort(key=self._order)

    def _order(self, finding: Finding) -> tuple[float, ...]:
        y = finding.label
        place = finding.support.place if finding.support and finding.is_shown else 0
        # In a table, what lowers the class of interest is only what is left when nothing raises it.
        lowers = self.explainer.is_table and finding.values[y] < self.shares[y]
        is_dull = not finding.is_shown, place, finding.is_stage, finding.is_ordinary, lowers
        return *is_dull, -finding.gain

    def _mark_ordinary(self, trained: FeatureCounts) -> None:
        """The commonest finding, if it is one of no interest, and those that look the same."""
        positive = list(self.explainer.evidence.positive)
        counts = np.array([finding.counted(trained) for finding in self.all])
        sizes = counts.sum(axis=1)
        usual = int(sizes.argmax())
        is_dull = counts[usual, positive].sum() < sizes[usual] * self.shares[positive].sum()
        is_dull &= len(self.shares) == 2 and self.explainer.graph(0).automaton is not None
        for finding, own, size in zip(self.all, counts, sizes, strict=True):
            pooled = (own + counts[usual]) / (size + sizes[usual])
            variance = pooled * (1 - pooled) * (1 / max(size, 1e-9) + 1 / sizes[usual])
            gap = np.abs(finding.values - self.all[usual].values)
            looks_usual = (gap <= np.minimum(_ALIKE * np.sqrt(variance), 0.1)).all()
            finding.is_ordinary = bool(size < 0.5 or (is_dull and looks_usual))
        if all(finding.is_ordinary for finding in self.all):
            for finding in self.all:
                finding.is_ordinary = False


def _excess(trained: FeatureCounts, shares: np.ndarray) -> np.ndarray:
    if trained.excess is not None:
        return np.reshape(trained.excess, trained.states.shape)
    return trained.states - trained.states.sum(axis=1, keepdims=True) * shares
