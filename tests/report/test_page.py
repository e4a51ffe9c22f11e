import os
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest

from latchhmm import IOHMM, EventLog
from latchhmm.data.events import encode
from latchhmm.forecast.evidence.split import remember
from latchhmm.forecast.explain.explainer import Explainer
from latchhmm.forecast.explain.findings import Findings
from latchhmm.report.page import write_report
from tests.forecast.explain import models

LONG = tuple(f"org.example.storage.DataNode$PacketResponder.terminating.{i:023}" for i in range(6))


def fitted(model, n=400, longest=10):
    """Evidence as a fit leaves it, and the log that it came from, with an event every hour."""
    cases, mask = models.sampled(model, n, longest=longest), np.arange(n) % 4 == 0
    evidence = models.evidence(model, *(cases.take(np.flatnonzero(m)) for m in (~mask, mask)), [1])
    evidence["split"] = remember(model, cases, mask)
    evidence["size_curve"] = [[0, 0.5], [model.n_latches, 0.1]]
    labels = [model.output_symbols[y] for y in cases.targets]
    times = 3600.0 * np.arange(len(cases.events.codes))
    return evidence, EventLog([f"c{i}" for i in range(n)], cases.events, labels, times=times)


@pytest.fixture
def text_of(tmp_path):
    def text(model, evidence, log):
        write_report(tmp_path / "page.html", model, evidence, log)
        page = (tmp_path / "page.html").read_text("utf-8").partition("</style>")[2]
        return " ".join(re.sub("<.*?>", " ", page, flags=re.S).split())

    return text


def test_on_the_training_log_only_held_out_cases_are_scored_and_shown(text_of):
    model = models.race_after_trigger()
    evidence, log = fitted(model)
    text = text_of(model, evidence, log)
    assert text.index("After the first A , B comes before any C") < text.index("The rules")
    assert f"This model {evidence['quality']['accuracy']:.1%}" in text
    assert "On 100 held-out cases" in text
    assert "Boosting on event counts" in text
    assert "of this log" not in text
    assert {int(case) % 4 for case in re.findall(r"Case c(\d+)", text)} == {0}
    assert "False alarm" in text or "Missed" in text
    assert re.search(r"Caught, of .* \d+% to \d+% .* How well", text)  # thresholds that act alike


def test_another_log_is_never_called_held_out(text_of):
    model = models.race_after_trigger()
    evidence, log = fitted(model)
    other = log.take(np.arange(300))
    other.labels[0] = "new"
    text = text_of(model, evidence, other)
    right = models.predicted(model, other.coded).argmax(axis=1) == np.equal(other.labels, "fraud")
    assert re.search(f"On 299 cases of this log .*? This model {right[1:].mean():.1%}", text)
    assert "Typical cases of this log" in text
    assert "1 case of an unknown class" in text


def test_on_a_new_log_the_new_rate_comes_first_and_the_change_is_named(text_of):
    model = models.race_after_trigger()
    evidence, _ = fitted(model)
    _, log = fitted(model, 1000)
    holds = models.predicted(model, log.coded)[:, 1] > 0.5
    labels = ["fraud" if is_so and i % 4 == 0 else "fine" for i, is_so in enumerate(holds)]
    text = text_of(model, evidence, replace(log, labels=labels))
    new = f"fraud in {labels.count('fraud') / holds.sum():.0%} of {holds.sum()} cases of this log"
    old = f"When fitted: fraud in {Findings(Explainer(model, evidence)).all[0].rate.share:.0%} of"
    assert text.index("changed") < text.index(new) < text.index(old)


def test_the_table_of_thresholds_counts_what_would_be_flagged(text_of):
    model = models.race_after_trigger()
    evidence, log = fitted(model)
    flagged, truth = (
        models.predicted(model, log.coded)[::4, 1] > 0.9,
        np.equal(log.labels[::4], "fraud"),
    )
    right = (flagged & truth).sum()
    row = f"90% {flagged.sum()} {right} ({right / flagged.sum():.0%})"
    assert re.search(rf"Caught, of {truth.sum()} .*{re.escape(row)}", text_of(model, evidence, log))


def test_gaps_run_from_the_trigger_to_the_last_event(text_of):
    model = models.race_after_trigger()
    X = [list("DADDBDD"), list("ABD"), list("DDAADDDDDDDB"), list("ACB")]
    log = EventLog(list("wxyz"), encode(X), times=7200.0 * np.arange(25))
    text = text_of(model, models.measured(model), log)
    assert "that is 5 events and 10 hours before the last event" in text
    assert "From 3 cases of this log" in text


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (models.additive([], []), "No latch"),
        (models.table(models.soft_latch({"A": 0.4}), lambda v: 0.1 + 0.8 * v[0]), "Roughly"),
    ],
)
@pytest.mark.parametrize("n", [1, 5])
def test_tiny_logs_and_models_that_were_never_measured(model, expected, n, text_of):
    evidence, log = fitted(model, 40)
    for stored in evidence, None:
        text = text_of(model, stored, log.take(np.arange(n)))
        assert expected in text
        assert not re.search(r"\bnan\b", text)


def test_a_model_with_an_output_at_every_step(text_of):
    switch = IOHMM.from_dense([1, 0], [np.eye(2)[::-1]], [np.eye(2)], ["flip"], ["off", "on"])
    assert "flip gives on" in text_of(switch.model_, None, EventLog(["a"], encode([["flip"]])))


def test_the_page_does_not_grow_with_the_log(tmp_path):
    model = models.race_after_trigger()
    for n in 200, 5000:
        write_report(tmp_path / str(n), model, *fitted(model, n))
    assert (tmp_path / "5000").stat().st_size < 1.2 * (tmp_path / "200").stat().st_size


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    found = map(shutil.which, ["chromium", "chromium-browser", "google-chrome", "chrome"])
    if (executable := next(filter(None, found), None)) is None:
        pytest.skip("needs Chromium or Chrome on PATH")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, chromium_sandbox=not is_root)


def opened(browser, path):
    page, requests = browser.new_page(offline=True), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    assert requests == [path.as_uri()]
    return page


def test_hostile_text_stays_text_in_a_browser(browser, tmp_path):
    model = models.race_after_trigger(models.HOSTILE, classes=models.HOSTILE[::5])
    evidence, log = fitted(model)
    attack = "</title></svg><iframe>"
    log = replace(
        log, cases=[attack + case for case in log.cases], summary=attack, warnings=[attack]
    )
    write_report(tmp_path / "page.html", model, evidence, log)
    page = opened(browser, tmp_path / "page.html")
    assert page.locator("script, img, iframe").count() == 0
    assert page.locator("#finding code").all_inner_texts() == list(models.HOSTILE[:3])
    assert set(models.HOSTILE[:3]) <= set(page.locator(".diagram text").all_text_contents())
    assert models.HOSTILE[5] in page.title()
    assert attack in page.locator("header .caution").inner_text()
    assert attack in page.locator("article h3").first.inner_text()


@pytest.mark.parametrize(("width", "media"), [(360, "screen"), (1200, "screen"), (680, "print")])
def test_a_hundred_latches_and_long_names_stay_legible(width, media, browser, crowded):
    page = opened(browser, crowded)
    page.set_viewport_size({"width": width, "height": 700})
    page.emulate_media(media=media)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    for part in "finding", "rules", "decision", "calibration", "size", "gaps", "examples", "data":
        assert page.locator(f"#{part}").is_visible()
    assert 1 <= page.locator("#rules li:visible").count() <= 8
    assert page.locator("#diagram").count() == 0  # It would only repeat the rules.


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    model = models.random_grown(np.random.default_rng(1), 100, LONG)
    path = tmp_path_factory.mktemp("report") / "crowded.html"
    write_report(path, model, *fitted(model, longest=20))
    return path
