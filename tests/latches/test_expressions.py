"""Rules as text: what is written is read back, and a mistake is placed."""

import contextlib
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from latchhmm import InputError
from latchhmm.data.events import Column
from latchhmm.data.moments import Moments
from latchhmm.data.question import Question
from latchhmm.latches.expressions.parsing import needs, parse_rule
from latchhmm.latches.expressions.syntax import expressions_of, read_rules
from latchhmm.latches.expressions.vocabulary import Vocabulary
from latchhmm.latches.expressions.writing import write_rule
from latchhmm.latches.language.conditions import condition_of
from latchhmm.latches.language.names import Names
from latchhmm.latches.language.wording import say
from latchhmm.latches.latching import RuleSet
from latchhmm.words import unmarked
from tests import random_rules

EVENTS = random_rules.random_events(np.random.default_rng(0), 150)
CLOCK = Question(uses_time=True, uses_clock=True, uses_weekday=True)
VOCABULARY = Vocabulary(EVENTS, CLOCK)
NAMES = Names(random_rules.random_model(np.random.default_rng(0), 0))


def holding(rules, events=EVENTS):
    return RuleSet(rules, len(events.symbols)).at(Moments.at_every_step(events))


@pytest.mark.parametrize("seed", range(4))
def test_every_kind_of_rule_makes_the_round_trip(seed):
    rules = random_rules.random_model(np.random.default_rng(seed), 250).rules
    texts = [write_rule(rule, EVENTS.symbols) for rule in rules]
    again = [parse_rule(text, VOCABULARY) for text in texts]
    before, after = holding(rules), holding(again)
    assert [
        text for text, differs in zip(texts, (before != after).any(axis=0), strict=True) if differs
    ] == []
    assert before.any(axis=0).mean() > 0.3


def test_any_name_makes_it_too():
    symbols = 'a "quoted"\nline\\', -7, ("Pay", "card"), "\u202e) or exit() #"
    columns = {"amount": EVENTS.columns["amount"], "region": EVENTS.columns["region"]}
    events = replace(EVENTS, symbols=symbols, columns=columns)
    rules = random_rules.random_model(np.random.default_rng(9), 100).rules
    text = "\n".join(write_rule(rule, symbols) for rule in rules)
    again = [parse_rule(line, Vocabulary(events, CLOCK)) for line in expressions_of(text)]
    np.testing.assert_array_equal(holding(again, events), holding(rules, events))


MEANINGS = {
    'count("A") >= 3 and not count("B")': "`A` occurs at least 3 times, and `B` never occurs",
    'last("amount", "A") > 500': "the last amount of `A` is over 500",
    'last("region") in ("north", "east")': "the last region is north or east",
    'region != "north"': "the last region is unknown or other than north",
    '2 <= count("A") <= 4': "`A` occurs between 2 and 4 times",
    'count("A") == 0': "`A` never occurs",
    'count("A") != 0': "`A` occurs",
    'not (count("A") or count("B"))': "no `A` or `B` occurs",
    'count("A") > count("B")': "`A` occurs more often than `B`",
    'count("A") == count("B")': "`A` occurs as often as `B`",
    'count("B", after="A", until="C")': "after the first `A`, `B` comes before any `C`",
    'last() == "A"': "the last event is `A`",
    'ago("A") <= "2h"': "`A` occurs in the last 2 hours",
    'age() > "1d"': "the case is over 1 day old",
    'silence() > "4d"': "nothing has happened for over 4 days",
    'count("B", since("A") < "1h")': "`B` comes under 1 hour after the latest `A`",
    'count("A", span(3) <= "5m")': "`A` occurs 3 times within 5 minutes",
    'count("A", weekday() in ("Saturday", "Sun"))': "an `A` on Saturday or Sunday",
    'count("A", weekday() not in ("Saturday", "Sunday"))': "an `A` on Monday to Friday",
    'first(weekday(), "A") == "Friday"': "the first `A` is on Friday",
    'count("B", between("00:00", "06:00"))': "a `B` between 00:00 and 06:00",
    'count("B", between("22:00", "06:20"))': "a `B` between 22:00 and 06:20",
    'count("B", hour() >= "18:30")': "a `B` between 18:30 and 24:00",
    'count("B", amount > 2000 and region == "east")': "a `B` with amount over 2000 and region east",
    'count("B", region not in ("east", "north"))': "a `B` with region other than east or north",
    'count("B", same("region", "A"))': "a `B` whose region is that of the latest `A`",
    'count("B", same("region", "A"), since("A") <= "7d")': (
        "a `B` whose region is that of the latest `A` and within 7 days of the latest `A`"
    ),
    'count("B", not same("region", "B"))': "a `B` whose region is not that of the previous `B`",
}


@pytest.mark.parametrize(("text", "words"), MEANINGS.items(), ids=range(len(MEANINGS)))
def test_it_means_what_a_person_would_guess(text, words):
    assert unmarked(say(condition_of(parse_rule(text, VOCABULARY), 4), NAMES)) == words


MISTAKES = {
    'count("a")': "column 7: the log has no event 'a'. The nearest is 'A'",
    'count("A") and last("amuont") > 1': "column 21: .* The nearest is 'amount'",
    'last("region") == "nort"': "column 19: .* The nearest is 'north'",
    'cuont("A")': "column 1: there is no function 'cuont'. The nearest is 'count'",
    'count("A", afer="B")': "column 12: .* The nearest is 'after'",
    "count(A)": 'column 7: a name needs quotes, as in "A"',
    'count("A") = 3': "column 12: write == to compare",
    'count("A"': "column 6: .*never closed",
    'count("A") or count("B")': "Write a rule for each alternative",
    'count("A", "B")': "column 12: several events go in one list",
    'ago("A") > 5': "column 12: a duration in quotes",
    'last("amount")': "must be compared",
    'last("amount") == "x"': "a number is needed",
    'last("A") > 1': "'A' is an event",
    'total("region") == "north"': "only the first or last",
    'count("A", weekday() in ("Monday", "Friday"))': "must follow one another",
    '"é" == region and 5': "column 1: column 'region' has no value",
    '__import__("os").getcwd()': "a test is needed",
    "count() > 1e999": "a name in quotes or a number",
    "not " * 50 + 'count("A")': "nested 20 deep",
    "(" * 5000 + ")" * 5000: "nested",
    "-" * 19_000 + "1": "nested 20 deep",
    'count("A") and ' * 2000 + 'count("A")': "20,000 characters",
    " ": "empty",
}


@pytest.mark.parametrize(("text", "message"), MISTAKES.items(), ids=range(len(MISTAKES)))
def test_a_mistake_gets_its_place_and_its_cause(text, message):
    with pytest.raises(InputError, match=f"^rule 1, line 1, (column.*)?{message}"):
        parse_rule(text, VOCABULARY)


def test_a_column_is_counted_in_characters():
    events = replace(EVENTS, symbols=("éé", "B", "C", "D"))
    with pytest.raises(InputError, match="column 25: "):
        parse_rule('  count("éé") and count("X")', Vocabulary(events, CLOCK))


def test_what_the_log_cannot_say_is_refused():
    with pytest.raises(InputError, match="has none in use"):
        parse_rule('ago("A") > "1h"', Vocabulary(replace(EVENTS, times=None), Question()))
    with pytest.raises(InputError, match="no full dates"):
        parse_rule("count(hour() < 6)", Vocabulary(EVENTS, Question(uses_time=True)))
    with pytest.raises(InputError, match="holds ids"):
        parse_rule("amount > 6", Vocabulary(EVENTS, Question(id_columns=("amount",))))


def test_an_attribute_is_spoken_of_plainly():
    events = replace(EVENTS, columns={"years": Column(EVENTS.owners * 1.0)})
    rule = parse_rule("years > 60", Vocabulary(events, CLOCK))
    assert say(condition_of(rule, 4), NAMES) == "years is over 60"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_has_comments_and_gives_its_line(tmp_path, encoding):
    path = tmp_path / "mine.rules"
    path.write_bytes('# mine\r\n\r\ncount("A")  # é\r\n  count("X")\r\n'.encode(encoding))
    good, bad = read_rules(path)
    assert good.text == 'count("A")'
    with pytest.raises(InputError, match=r"mine\.rules, line 4, column 9: "):
        parse_rule(bad, VOCABULARY)


def test_what_reading_must_bring_is_known_beforehand():
    texts = ['last("a") > 1 and count("A", b > 2, same("c"))', 'count("A", value("d e") > 1)']
    columns, uses_time = needs(expressions_of(texts))
    assert (sorted(columns), uses_time) == (["a", "b", "c", "d e"], False)
    assert needs(expressions_of('count("A", wait() > "1h")')) == ((), True)


def test_mutated_rules_give_a_rule_or_a_placed_error():
    rng = np.random.default_rng(0)
    seeds = [write_rule(rule, EVENTS.symbols) for rule in random_rules.random_model(rng, 200).rules]
    texts = [re.findall(r'"[^"]*"|\w+|[<>=!]=|.', text) for text in [*seeds, *MEANINGS]]
    odd = [
        "\0",
        "\ud800",
        "\n",
        "\r",
        "*",
        "**",
        "lambda:",
        "None",
        "True",
        "1j",
        "b''",
        "f'{x}'",
        "...",
        "()",
        "[]",
        "{}",
        "9" * 400,
    ]
    tokens, rules = sorted({token for text in texts for token in text}) + odd, []
    for _ in range(12_000):
        text = list(texts[rng.integers(len(texts))])
        for _ in range(rng.integers(1, 3)):
            at = rng.integers(len(text))
            text[at : at + rng.integers(2)] = [
                tokens[rng.integers(len(tokens))] if rng.random() < 0.8 else ""
            ]
        with contextlib.suppress(InputError):
            rules.append(parse_rule("".join(text), VOCABULARY))
    again = [parse_rule(write_rule(rule, EVENTS.symbols), VOCABULARY) for rule in rules]
    np.testing.assert_array_equal(holding(again), holding(rules))
    assert len([say(condition_of(rule, 4), NAMES) for rule in rules]) > 500


def test_the_manual_reads_its_rules_as_the_product_does():
    page = (Path(__file__).parents[2] / "docs" / "expressions.md").read_text("utf-8")
    rows = re.findall(r"(?m)^\| `(.*?)` \| (.*) \|$", page.partition("\n## ")[0])
    symbols = "Order", "Pay", "Retry", "Ship", "Verify"
    columns = {**EVENTS.columns, "payee": EVENTS.columns["amount"]}
    vocabulary = Vocabulary(replace(EVENTS, symbols=symbols, columns=columns), CLOCK)
    names = Names(
        replace(random_rules.random_model(np.random.default_rng(0), 0), input_symbols=symbols)
    )
    said = [unmarked(say(condition_of(parse_rule(text, vocabulary), 5), names)) for text, _ in rows]
    assert said == [words for _, words in rows]
    assert len(rows) > 10
