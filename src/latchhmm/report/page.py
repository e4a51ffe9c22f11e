"""One HTML page that needs no script and no network."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from typing import Any, NamedTuple

from markupsafe import Markup

from latchhmm import __version__
from latchhmm.atomic import StrPath, write_text
from latchhmm.errors import InputError
from latchhmm.forecast.evidence import drift
from latchhmm.forecast.evidence.alarms import AlarmFigures, is_replayed
from latchhmm.forecast.evidence.leaks import emptied
from latchhmm.forecast.explain import rules
from latchhmm.forecast.explain.drivers import MOST_LISTED, drivers
from latchhmm.forecast.explain.explainer import Explainer
from latchhmm.forecast.explain.findings import Finding
from latchhmm.forecast.explain.pictures.diagram import diagram_of
from latchhmm.forecast.explain.rate_wording import RateWords, effect_words, looks_like_gap
from latchhmm.forecast.explain.stepwise import step_findings
from latchhmm.forecast.explain.story import case_title, time_words
from latchhmm.forecast.scoring import unseen_warning
from latchhmm.hmm.model import BlockModel
from latchhmm.reading.log import EventLog
from latchhmm.report import plots
from latchhmm.report.categories import members_of
from latchhmm.report.effects import effect_text, effects_of
from latchhmm.report.examples import examples_of
from latchhmm.report.gaps import gaps_of
from latchhmm.report.profiles import profiles_of
from latchhmm.report.scores import MODEL, scores_of, step_scores
from latchhmm.report.study import Study
from latchhmm.report.templating import templates
from latchhmm.words import counted

_MOST_RULES = 100
_MOST_WARNINGS = 20


class RuleRow(NamedTuple):
    number: int | None
    condition: str
    seen: RateWords | None  # in the log that the page is about, if that has labels
    effect: str = ""
    change: drift.Change | None = None


def write_report(
    path: StrPath,
    model: BlockModel,
    evidence: Any,
    log: EventLog,
    names: Mapping[Any, Any] | None = None,
) -> None:
    """`log` is the one that the model learnt from, which is recognised, or any other."""
    explainer = Explainer(model, evidence, names, quotes="“”")
    if not len(log):
        raise InputError("the log has no case to report on")
    with ThreadPoolExecutor(1) as pool:  # Graphviz takes a second to start.
        # The diagram of rules that add up would only repeat their list.
        is_drawn = explainer.is_table or explainer.is_stepwise
        drawing = pool.submit(lambda: diagram_of(explainer).svg if is_drawn else "")
        facts = (
            _step_facts(explainer, log) if explainer.is_stepwise else _facts(Study(explainer, log))
        )
    svg, evidence = drawing.result(), explainer.evidence
    cautions = [*log.warnings[:_MOST_WARNINGS], *facts.pop("cautions"), *_unseen(model, log)]
    is_duration = evidence.question.is_duration
    environment = templates(is_duration)
    environment.globals["plots"] = plots
    environment.filters |= {
        "case": case_title,
        "time": time_words,
        "effect": lambda value, is_number: effect_text(value, is_number, is_duration),
    }
    page = environment.get_template("page.html").render(
        facts,
        version=__version__,
        most_drivers=MOST_LISTED,
        explainer=explainer,
        evidence=evidence,
        names=explainer.names,
        log=log,
        diagram=Markup(svg),  # Graphviz escapes the text that it draws.
        diagram_width=int(re.findall(r'width="(\d+)', svg)[0]) if svg else 0,
        cautions=[*map(str, evidence.leaks), *cautions],
        labels=[] if log.schema.is_number else Counter(map(str, log.labels or [])).most_common(8),
    )
    write_text(path, page)


def _step_facts(explainer: Explainer, log: EventLog) -> dict[str, Any]:
    found = step_findings(explainer)
    rows = [(rules.condition_words(f), f.consequence) for f in found[:_MOST_RULES]]
    notes = list(rules.step_notes(explainer, len(rows), len(found)))
    return {
        "step_rules": rows,
        "notes": notes,
        "scores": step_scores(explainer, log),
        "cautions": [],
    }


def _facts(study: Study) -> dict[str, Any]:
    scores, n_unknown = scores_of(study), study.unknown.total()
    unknown = f"left out of the scores: {counted(n_unknown, 'case')} of an unknown class"
    cautions = [unknown] if n_unknown else []
    cautions += emptied(study.explainer.evidence.filled, study.examples.events)
    never_alerts = not scores or all(finding.is_stage for finding in study.findings.all)
    return _rule_facts(study) | {
        "study": study,
        "scores": scores,
        "alarms": []
        if never_alerts
        else list(_distinct(scores[0].figures[MODEL].get("alarms", []))),
        "profiles": profiles_of(study),
        "lists": members_of(study),
        "drivers": [] if study.explainer.is_table else drivers(study.findings),
        "effects": effects_of(study),
        "gaps": gaps_of(study),
        "examples": examples_of(study),
        "cautions": cautions,
    }


def _rule_facts(study: Study) -> dict[str, Any]:
    findings, change_of = study.findings, {change.finding: change for change in study.changes}

    is_recounted = study.changes and study.has_labels
    n_cases = study.score.n_counted if is_recounted else study.explainer.evidence.n_cases

    def row(number: int, finding: Finding) -> RuleRow:
        change = change_of.get(finding)
        rate = change.rate if change and is_recounted else finding.rate
        is_claimed = finding.is_shown or findings.explainer.is_table or (change and change.drifted)
        seen, effect = None, effect_words(finding)
        if is_claimed and rate and rate.share is not None:
            seen = RateWords(finding, rate, None if findings.explainer.is_table else n_cases)
            if not (findings.is_number and looks_like_gap(finding, rate, n_cases)):
                effect = ""
        return RuleRow(number, rules.condition_words(finding), seen, effect, change)

    n_shown = min(len(findings.shown), rules.MOST_SHOWN)
    rest = None if study.changes else rules.remainder(findings, n_shown)
    drifted = [change for change in study.changes if change.drifted][: rules.MOST_SHOWN]
    notes = rules.notes(findings, n_shown) if n_shown else rules.no_finding(findings)
    return {
        "rules": [row(*pair) for pair in enumerate(findings.all[:_MOST_RULES], 1)],
        "n_rules": len(findings.all),
        "n_shown": n_shown,
        "n_findings": len(findings.shown),
        "otherwise": rest and RuleRow(None, "All other cases", rest),
        "notes": list(notes),
        "drifted": [row(change.number, change.finding) for change in drifted],
        "verdict": drift.verdict(study.changes) if study.changes else "",
    }


def _distinct(rows: list[AlarmFigures]) -> Iterator[tuple[float, AlarmFigures]]:
    """Of thresholds that flag the same cases, the lowest and the highest's figures."""
    for _, alike in groupby(
        filter(is_replayed, rows),
        lambda row: (row["flagged"], row["right"], row["caught"], row.get("at_end")),
    ):
        run = list(alike)
        if run[0]["flagged"] and run[0]["outcomes"]:
            yield run[0]["threshold"], run[-1]


def _unseen(model: BlockModel, log: EventLog) -> Iterator[str]:
    if message := unseen_warning(model, log.coded.occurring()):
        yield message
