import numpy as np

from latchhmm.learning.labelled.selection import Option, choose, frontier

WEIGHTS = np.ones(400)
SCATTER = np.tile([1.0, -1.0], 200)


def option(size, loss, scatter=0.0, is_plain=True):
    return Option(size, loss + scatter * SCATTER, None, is_plain)


def test_the_smallest_within_one_percent_wins():
    options = [option(0, 0.7), option(2, 0.51), option(4, 0.504), option(6, 0.6), option(9, 0.5)]
    assert [one.size for one in frontier(options, WEIGHTS)] == [0, 2, 4, 9]
    assert choose(options, options[0], 1, WEIGHTS).size == 4


def test_a_lead_within_chance_does_not_unseat_the_incumbent():
    options = [option(2, 0.5), option(9, 0.48, scatter=0.3)]
    assert choose(options, options[0], 3, WEIGHTS).size == 2
    assert choose(options, options[0], 1, WEIGHTS).size == 9


def test_plain_rules_are_given_up_only_for_a_clear_gain():
    plain = [option(0, 0.7), option(10, 0.5)]
    lucky, better = (option(8, 0.48, scatter, is_plain=False) for scatter in (0.3, 0.05))
    assert choose([*plain, lucky], plain[0], 1, WEIGHTS).size == 10
    assert choose([*plain, better], plain[0], 1, WEIGHTS).size == 8
