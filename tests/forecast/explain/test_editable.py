import numpy as np
import pytest

from latchhmm import InputError, model_file
from latchhmm.data.events import encode
from latchhmm.data.moments import Moments
from latchhmm.data.question import Question
from latchhmm.forecast.explain.editable import rules_text
from latchhmm.forecast.explain.explainer import Explainer
from latchhmm.forecast.explain.findings import Findings
from latchhmm.latches.expressions.parsing import parse_rule
from latchhmm.latches.expressions.syntax import expressions_of
from latchhmm.latches.expressions.vocabulary import Vocabulary
from latchhmm.latches.latching import RuleSet
from latchhmm.latches.prediction import features
from tests.live_models import random_model
from tests.released.observing import files_of


def explainer_of(name):
    saved = model_file.read(files_of(name)[0])
    return Explainer(saved.model, saved.evidence)


def test_an_exact_block_is_written_as_rules_that_hold_in_its_states():
    explainer, rng = explainer_of("exact"), np.random.default_rng(0)
    symbols = explainer.model.input_symbols
    events = encode([rng.choice(symbols, rng.integers(8)) for _ in range(300)])
    moments, vocabulary = Moments.at_end(events), Vocabulary(events, Question())
    ((_, states),) = features(explainer.model, moments)
    _, *paragraphs = rules_text(explainer).split("\n\n")
    for finding, text in zip(Findings(explainer).all, paragraphs, strict=True):
        rules = [parse_rule(line, vocabulary) for line in expressions_of(text)]
        holds = RuleSet(rules, len(symbols)).at(moments).any(axis=1)
        np.testing.assert_array_equal(holds, states[:, finding.states].any(axis=1))
        assert holds.any()


def test_a_block_that_rules_cannot_state_is_refused_with_the_reason():
    with pytest.raises(InputError, match="set by degrees"):
        rules_text(explainer_of("graded"))
    with pytest.raises(InputError, match="remembers more than"):
        rules_text(Explainer(random_model(np.random.default_rng(3), "abcdef", "crisp table")))
