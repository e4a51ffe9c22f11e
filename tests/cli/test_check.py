import json

import numpy as np
import polars as pl
import pytest
from scipy import stats

from benchmarks import findings as designs
from latchhmm import LatchClassifier, check, read_events
from latchhmm.cli.main import main

RETRIES = 'count("Retry") >= 2'


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    case, step = np.divmod(np.arange(3000), 5)
    event = rng.choice(["Retry", "Pay", "View"], 3000)
    n_retries = np.bincount(case, event == "Retry")
    failed = rng.random(600) < np.where(n_retries >= 2, 0.5, 0.1)
    columns = {"case": [f"={i}" for i in case], "event": event, "time": 60 * step}
    label = np.where(failed, "failed", "fine")[case]
    return pl.DataFrame(columns | {"label": label, "amount": rng.integers(1000, size=3000)})


@pytest.fixture
def run(frame, tmp_path, capsys):
    frame.write_csv(tmp_path / "log.csv")

    def run(*arguments):
        status = main(["check", str(tmp_path / "log.csv"), *map(str, arguments)])
        return status, *capsys.readouterr()

    return run


def test_the_figures_are_plain_counts_and_a_column_needs_no_flag(run, frame):
    _, out, _ = run("--rule", RETRIES, "--rule", 'last("amount") > 500', "--json")
    retries, amount = json.loads(out)["rules"]
    cases = frame.group_by("case").agg(
        holds=(pl.col("event") == "Retry").sum() >= 2, failed=pl.col("label").first() == "failed"
    )
    failed = cases.filter("holds")["failed"]
    assert (retries["cases"], retries["share"]) == (len(failed), pytest.approx(failed.mean()))
    assert retries["overall"] == pytest.approx(cases["failed"].mean())
    wilson = stats.binomtest(failed.sum(), len(failed)).proportion_ci(method="wilson")
    assert retries["interval"] == pytest.approx(wilson)
    assert retries["p_value"] < 1e-12 < 0.01 < amount["p_value"]
    rules = [RETRIES, 'last("amount") > 500']
    assert check(read_events(frame, use="amount"), rules).to_json() == json.loads(out)


def test_a_finding_gets_the_same_counts(frame):
    log = read_events(frame, use="amount")
    finding = LatchClassifier(random_state=0, n_jobs=1).fit(log).rules().to_json()["rules"][0]
    (checked,) = check(log, finding["expression"])
    assert (checked.cases, checked.share) == (finding["cases"], finding["share"])
    assert checked.overall == finding["overall"]


def test_the_cases_are_listed_with_the_step_at_which_the_rule_first_held(run, frame, tmp_path):
    status, out, _ = run("--rule", RETRIES, "--cases", tmp_path / "cases.csv")
    assert status == 0
    assert "1. `Retry` occurs at least twice:\n   failed in" in out
    assert "It holds up" in out
    listed = pl.read_csv(tmp_path / "cases.csv")
    second = frame.filter(pl.col("event") == "Retry").group_by("case", maintain_order=True)
    second = second.agg(pl.col("time").slice(1, 1).first()).drop_nulls()
    assert listed["case"].to_list() == ["'" + case for case in second["case"]]  # no formulas
    assert listed["time"].to_list() == second["time"].to_list()
    assert (listed["step"] == listed["time"] // 60 + 1).all()


def test_a_rule_that_never_holds_is_said_to(run, tmp_path):
    (tmp_path / "rules.txt").write_text('# an idea\ncount("Retry") >= 9\n')
    _, out, _ = run("--rules", tmp_path / "rules.txt", "--cases", tmp_path / "cases.csv")
    assert "it holds in no case" in out
    assert len(pl.read_csv(tmp_path / "cases.csv")) == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "no rule to check"),
        (["--rule", 'count("Retri") > 1'], "column 7: the log has no event 'Retri'. The nearest"),
        (["--rule", 'last("amont") > 1'], "The nearest is 'amount'"),
        (["--rule", RETRIES, "--positive", "lost"], "not among the classes"),
    ],
)
def test_a_mistake_is_named(run, arguments, message):
    status, _, err = run(*arguments)
    assert status == 2
    assert message in err


def test_a_rule_that_only_shares_a_trend_with_the_outcome_does_not_hold_up():
    (rule,) = check(designs.shared_trend(np.random.default_rng(0)), ['last("price") > 150'])
    assert rule.interval[0] > rule.overall + 0.04
    assert not rule.holds_up
