from dataclasses import replace

import numpy as np

from latchhmm.data.moments import Moments
from latchhmm.data.question import Question
from latchhmm.forecast.explain.reasons import LINE, Reasons
from latchhmm.hmm.outputs import AdditiveOutput
from latchhmm.latches.expressions.parsing import parse_rule
from latchhmm.latches.expressions.vocabulary import Vocabulary
from latchhmm.latches.model import RuleModel
from tests import random_rules

EVENTS = random_rules.random_events(np.random.default_rng(0), 200)


def of_rule(text):
    rule = parse_rule(text, Vocabulary(EVENTS, Question()))
    output = AdditiveOutput(np.zeros((1, 2)), np.array([[[0.0, 3.0]]]))
    return RuleModel(EVENTS.symbols, ("no", "yes"), (), output, (rule,))


def reasons(model, events):
    return [line.partition(": ")[2] for line in Reasons(model).at(Moments.at_end(events))]


def test_a_reason_fits_on_a_line_and_says_what_it_leaves_out():
    symbols = tuple(f"{name} was recorded by the back office" for name in EVENTS.symbols)
    model = replace(random_rules.random_model(np.random.default_rng(1), 60), input_symbols=symbols)
    events = replace(EVENTS, symbols=symbols)
    assert LINE - 10 < max(map(len, reasons(model, events))) <= LINE
    model = replace(of_rule('count("A") and count("B") and count("C")'), input_symbols=symbols)
    assert any(line.endswith(", and 1 more condition") for line in reasons(model, events))


def test_of_a_list_of_categories_it_names_the_one_that_the_case_has():
    lines = set(reasons(of_rule('last("region") in ("north", "east")'), EVENTS))
    assert {"the last region is north", "the last region is east"} <= lines
    assert not any("north or east" in line for line in lines)
