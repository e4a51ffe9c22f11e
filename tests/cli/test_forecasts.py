"""Small versions of benchmarks/forecasts.py, and a forecast's figures on the command line."""

import json
from functools import partial

import numpy as np
import pytest

from benchmarks import forecasts
from latchhmm.cli.main import main
from tests import folders


@pytest.mark.parametrize(
    "make",
    [
        partial(forecasts.random_step, size=0.3),
        partial(forecasts.random_stream, size=0.2),
        partial(forecasts.bursty_stream, size=0.2),
        forecasts.copied_noise,
    ],
    ids=["random step", "random stream", "bursty stream", "copies"],
)
def test_noise_gives_no_finding(make):
    is_fooled, auc = forecasts.null(make, seed=0)
    assert not is_fooled
    assert auc == pytest.approx(0.5, abs=0.07)


def test_watch_warns_of_a_planted_stream_s_failures():
    top, warned, right = forecasts.planted(seed=0, days=12)
    assert "`A`" in top
    assert "`B`" in top
    assert min(warned, right) >= 0.85


def test_forecasts_and_printed_rates_are_calibrated_on_fresh_cases():
    gap, covered = forecasts.calibration(seed=0, n_cases=1500)
    assert gap < 0.04
    assert np.mean(covered) >= 0.5


def printed(capsys, *arguments):
    assert main([*map(str, arguments)]) == 0
    return capsys.readouterr().out


def write_tickets(path, seed, risky):
    rng = np.random.default_rng(seed)
    forecasts.tickets(rng, 700, lambda events: 0.005 + 0.15 * (risky in events)).write_csv(path)
    return path


def test_fit_evaluate_and_the_report_agree_on_a_forecast(tmp_path, capsys, monkeypatch):
    model, log, page = (
        tmp_path / "model",
        write_tickets(tmp_path / "log.csv", 0, "A"),
        tmp_path / "page",
    )
    flags = "--outcome", "Escalate", "--end", "Close", "--json", "--report", page
    fitted = json.loads(printed(capsys, "fit", log, "-o", model, *flags))
    assert fitted["auc"] > fitted["baseline"]["auc"] + 0.1
    assert f"<b>{fitted['auc']:.3f}</b> AUC at the same stage" in page.read_text("utf-8")

    (tmp_path / "new").mkdir()
    new = write_tickets(tmp_path / "new" / "log.csv", 1, "B")
    scored = json.loads(printed(capsys, "evaluate", model, new, "--json"))
    assert fitted.keys() - scored.keys() == {"baseline", "held_out", "leaks"}
    (before,) = (rule for rule in fitted["rules"] if rule["text"] == "`A` occurs")
    (after,) = (rule for rule in scored["rules"] if rule["text"] == "`A` occurs")
    assert (after["drifted"], after["stored_share"]) == (True, before["share"])
    assert "No rule has changed" not in printed(capsys, "evaluate", model, new)

    folders.shrink(monkeypatch)
    streamed = json.loads(printed(capsys, "evaluate", model, new.parent, "--json"))
    for key in "cases", "moments", "log_loss", "auc", "pooled_auc":
        assert streamed[key] == pytest.approx(scored[key])
    assert [rule["cases"] for rule in streamed["rules"]] == [r["cases"] for r in scored["rules"]]


def test_cases_that_are_all_still_running_show_how_often_each_rule_holds(tmp_path, capsys):
    model, log = tmp_path / "model", write_tickets(tmp_path / "log.csv", 0, "A")
    flags = "--outcome", "Escalate", "--end", "Close", "--at-step", 3
    printed(capsys, "fit", log, "-o", model, *flags)
    log.write_text("case,event,timestamp\n1,A,1\n1,B,2\n1,C,3\n2,B,1\n2,B,2\n2,B,3\n3,B,1\n")
    scored = json.loads(printed(capsys, "evaluate", model, log, "--json"))
    assert scored["cases"] == 2  # The third is short of the point.
    assert [rule["share"] for rule in scored["rules"] if "`A`" in rule["text"]][:1] == [0.5]


def test_so_do_cases_that_are_all_too_recent(tmp_path, capsys):
    model, log = tmp_path / "model", write_tickets(tmp_path / "log.csv", 0, "A")
    printed(capsys, "fit", log, "-o", model, "--outcome", "Escalate", "--max-rules", 2)
    log.write_text("case,event,timestamp\n1,A,1\n1,B,2\n2,B,1\n2,B,2\n")
    scored = json.loads(printed(capsys, "evaluate", model, log, "--json"))
    assert [rule["share"] for rule in scored["rules"] if "`A`" in rule["text"]][:1] == [0.5]


def test_a_number_gets_errors_for_figures(tmp_path, capsys):
    model, log, page = (
        tmp_path / "model",
        write_tickets(tmp_path / "log.csv", 0, "A"),
        tmp_path / "page",
    )
    flags = "--remaining-time", "--end", "Close", "--end", "Escalate", "--report", page
    assert "mean absolute error" in printed(capsys, "fit", log, "-o", model, *flags)
    assert "Mean absolute error" in page.read_text("utf-8")
    scored = json.loads(printed(capsys, "evaluate", model, log, "--json"))
    assert 3600 < scored["mae"] < scored["rmse"] < 10 * 3600


def test_no_alarms_are_promised_of_a_model_that_never_alerts(tmp_path, capsys):
    rng, log, page = np.random.default_rng(0), tmp_path / "log.csv", tmp_path / "page"
    events = rng.choice(["A", "B", "Failure"], 3000, p=[0.5, 0.48, 0.02])
    log.write_text("time,event\n" + "".join(f"{60 * t},{e}\n" for t, e in enumerate(events)))
    flags = "--outcome", "Failure", "--window", "30m", "--report", page
    text = printed(capsys, "fit", log, "-o", tmp_path / "model", *flags)
    assert "held-out moments" in text
    assert "caught" not in text + printed(capsys, "evaluate", tmp_path / "model", log)
    assert "Where to set the threshold" not in page.read_text("utf-8")
