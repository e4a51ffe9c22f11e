"""Rules that a user gives: `rules=` and `search=`, and the flags of the same meaning."""

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone

from latchhmm import InputError, LatchClassifier, LatchRegressor, fit_folder, load, read_events
from latchhmm.cli.main import main
from latchhmm.latches.expressions.writing import write_rule

RNG = np.random.default_rng(0)
HAS = RNG.random((1500, 3)) < 0.4
X = [["start", *np.array(["A", "B", "C"])[row].tolist()] for row in HAS]
Y = RNG.random(len(X)) < 1 / (1 + np.exp(2 - HAS @ [2.0, 2.0, 0.0]))


def written(model):
    return [write_rule(rule, model.model_.input_symbols) for rule in model.model_.rules]


def test_without_a_search_the_model_has_the_given_rules_at_their_rates():
    model = LatchClassifier(rules=['count("A") >= 1'], search=False, random_state=0).fit(X, Y)
    assert len(model.model_.rules) == 1
    rates = [Y[~HAS[:, 0]].mean(), Y[HAS[:, 0]].mean()]
    np.testing.assert_allclose(model.predict_proba([["B"], ["A"]])[:, 1], rates, atol=0.01)
    assert "`A`" in str(model.rules())


def test_a_search_adds_what_the_given_rules_lack_and_keeps_a_useless_one():
    model = LatchClassifier(rules=['count("C")', 'count("A")'], random_state=0).fit(X, Y)
    events = [[model.model_.input_symbols[x] for x in one.events] for one in model.model_.latches]
    assert events == [["C"], ["A"], ["B"]]


@pytest.mark.filterwarnings("ignore::latchhmm.LatchWarning")
@pytest.mark.parametrize("rule", ['count("C")', 'not count("A")', 'count("A") >= 5'])
def test_a_given_rule_stays_as_it_was_written_whatever_it_shows(rule):
    model = LatchClassifier(rules=[rule], search=False, random_state=0).fit(X, Y)
    assert written(model) == [rule]


def test_the_rules_of_a_number_get_their_effects():
    y = HAS @ [3.0, -1.0, 0.0] + RNG.normal(0, 0.1, len(X))
    model = LatchRegressor(rules='count("A")\ncount("B")', search=False, random_state=0).fit(X, y)
    np.testing.assert_allclose(model.predict([["C"], ["A"], ["B"]]), [0, 3, -1], atol=0.03)


def test_the_setting_survives_scikit_learn_and_a_file_beside_the_method(tmp_path):
    model = clone(LatchClassifier(search=False).set_params(rules=['count("B")']))
    model.fit(X, Y).save(tmp_path / "m.latch")
    again = load(tmp_path / "m.latch")
    assert again.get_params() == model.get_params()
    assert again.get_params()["rules"] == ['count("B")']
    assert "`B`" in str(again.rules())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"search": False}, "needs the rules"),
        ({"rules": ['count("AA")']}, "rule 1.*column 7.*nearest is 'A'"),
        ({"rules": iter(['count("A")'])}, "not an iterator"),
        ({"rules": ['count("A")', 'count("B")'], "max_rules": 1}, "2 rules are given"),
        ({"rules": ['count("A") and count("B")'], "max_latches": 1}, "2 latches"),
        ({"rules": ['count("A")'], "n_latches": 2}, "no rules beside it"),
    ],
)
def test_what_cannot_be_done_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        LatchClassifier(**settings).fit(X, Y)


@pytest.fixture
def table():
    case = np.repeat(np.arange(len(X)), list(map(len, X)))
    amount = np.random.default_rng(1).integers(1000, size=len(case))
    columns = {"case": case, "event": np.concatenate(X), "amount": amount, "label": Y[case]}
    return pl.DataFrame(columns | {"time": 1_700_000_000 + 60 * np.arange(len(case))})


def test_a_rule_of_times_needs_a_log_that_uses_them(table):
    with pytest.raises(InputError, match="time column in use="):
        LatchClassifier(rules=['ago("A") < "2m"']).fit(read_events(table))


@pytest.mark.parametrize(("search", "found"), [(False, []), (True, ['count("B")'])])
def test_a_folder_is_fitted_with_given_rules_too(table, tmp_path, search, found):
    table.write_csv(tmp_path / "log.csv")
    given = ['count("C")', 'count("A")']
    model = fit_folder(LatchClassifier(rules=given, search=search, random_state=0), tmp_path)
    assert written(model) == given + found


def test_a_model_is_written_edited_and_fitted_again(table, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table.write_csv("log.csv")
    assert main(["fit", "log.csv", "-o", "first", "--max-rules", "2", "--use", "amount"]) == 0
    capsys.readouterr()
    assert main(["explain", "first", "--format", "rules"]) == 0
    *lines, dropped = capsys.readouterr().out.splitlines()
    kept = [rule for rule in written(load("first")) if rule != dropped]
    assert len(kept) == 1
    (tmp_path / "mine.rules").write_text("\n".join([*lines, 'last("amount") > 500']))
    assert main(["fit", "log.csv", "-o", "second", "--rules", "mine.rules", "--no-search"]) == 0
    assert written(load("second")) == [*kept, 'last("amount") > 500']
