"""One HTML page that needs no script and no network."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from typing import Any, NamedTuple

import jinja2
import numpy as np
from markupsafe import Markup, escape

from latchhmm.atomic import StrPath, write_text
from latchhmm.data.events import ABSENT
from latchhmm.errors import InputError
from latchhmm.estimators.scoring import positions, unseen_warning
from latchhmm.explain import rules
from latchhmm.explain.diagram import diagram_of
from latchhmm.explain.findings import Finding, Findings
from latchhmm.explain.meanings import Meanings
from latchhmm.explain.names import CLOSE, OPEN, percent, shortened, spelled_out
from latchhmm.explain.rate_wording import RateWords, effect_words
from latchhmm.explain.stepwise import step_findings
from latchhmm.model.parameters import Model
from latchhmm.reading.log import EventLog
from latchhmm.report import plots
from latchhmm.report.examples import examples_of
from latchhmm.report.gaps import gaps_of
from latchhmm.report.scores import scores_of
from latchhmm.report.study import Study
from latchhmm.words import counted

_MOST_RULES = 200
_LONGEST_NAME = 160
_MOST_WARNINGS = 20


class RuleRow(NamedTuple):
    condition: str
    seen: RateWords | None
    effect: str


def write_report(
    path: StrPath,
    model: Model,
    evidence: Any,
    log: EventLog,
    names: Mapping[Any, Any] | None = None,
) -> None:
    """`log` is the one that the model learnt from, which is recognised, or any other."""
    meanings = Meanings(model, evidence, names)
    if not len(log):
        raise InputError("the log has no case to report on")
    diagram = diagram_of(meanings)
    with ThreadPoolExecutor(1) as pool:  # Graphviz takes a second to start.
        drawing = pool.submit(lambda: diagram.svg)
        facts = _step_facts(meanings) if meanings.is_stepwise else _case_facts(Study(meanings, log))
    svg = drawing.result()
    page = (
        _templates()
        .get_template("page.html")
        .render(
            facts,
            version=version("latchhmm"),
            meanings=meanings,
            names=meanings.names,
            log=log,
            diagram=Markup(svg),  # Graphviz escapes the text that it draws.
            diagram_width=int(re.findall(r'width="(\d+)', svg)[0]),
            warnings=[*log.warnings[:_MOST_WARNINGS], *_mismatches(model, log)],
            labels=Counter(map(str, log.labels or [])).most_common(8),
        )
    )
    write_text(path, page)


def _step_facts(meanings: Meanings) -> dict[str, Any]:
    found = step_findings(meanings)
    rows = [(rules.condition_words(f), f.consequence) for f in found[:_MOST_RULES]]
    return {"step_rules": rows, "notes": list(rules.step_notes(meanings, len(rows), len(found)))}


def _case_facts(study: Study) -> dict[str, Any]:
    facts = {"scores": scores_of(study), "gaps": gaps_of(study), "examples": examples_of(study)}
    return {"study": study, **facts, **_rule_facts(study.findings)}


def _rule_facts(findings: Findings) -> dict[str, Any]:
    def row(finding: Finding) -> RuleRow:
        rate = finding.rate
        seen = RateWords(finding, rate) if rate and rate.share is not None else None
        return RuleRow(rules.condition_words(finding), seen, effect_words(finding))

    n_shown = min(len(findings.shown), rules.MOST_SHOWN)
    rest = rules.remainder(findings, n_shown)
    otherwise = rest and RuleRow("All other cases", rest, "")
    return {
        "rules": list(map(row, findings.all[:_MOST_RULES])),
        "n_rules": len(findings.all),
        "n_shown": n_shown,
        "otherwise": otherwise,
        "notes": list(rules.notes(findings, n_shown))
        if findings.all
        else rules.no_finding(findings),
    }


def _mismatches(model: Model, log: EventLog) -> Iterator[str]:
    occur = np.flatnonzero(np.bincount(log.coded.codes)).tolist()
    if message := unseen_warning(model, [log.coded.symbols[code] for code in occur]):
        yield message
    if n_unknown := int(np.sum(positions(log.labels or [], model.output_symbols) == ABSENT)):
        yield f"left out of the scores: {counted(n_unknown, 'case')} of an unknown class"


def _sentence(text: str) -> Markup:
    """Set the names apart. Everything stays text."""
    parts = re.split(f"{OPEN}(.*?){CLOSE}", text)
    return Markup().join(_name(part) if i % 2 else escape(part) for i, part in enumerate(parts))


def _name(name: str) -> Markup:
    """A short name stays on one line, and a long one flows with the sentence."""
    tag = '<code class="long">{}</code>' if len(name) > 28 else "<code>{}</code>"
    return Markup(tag).format(shortened(name, _LONGEST_NAME))


def _figure(value: float | None, kind: str) -> str:
    """A digit more near perfection, which only perfection rounds to."""
    if value is None:
        return "\u2013"
    if kind == "log_loss":
        return f"{value:.{4 if value < 0.1 else 3}f}"
    digits, value = (4, min(value, 0.9999)) if 0.99 < value < 1 else (3, value)
    return f"{value:.{digits - 2}%}" if kind == "accuracy" else f"{value:.{digits}f}"


def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("latchhmm.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "sentence": _sentence,
        "figure": _figure,
        "short": lambda text, most=_LONGEST_NAME: shortened(spelled_out(str(text)), most),
        "percent": lambda share: "\u2013" if share is None else percent(share),
        "number": lambda value: f"{round(value):,}",
        "counted": lambda value, noun: counted(round(value), noun),
        "median": lambda values: f"{float(f'{np.median(values):.3g}'):,.10g}",
    }
    templates.globals["plots"] = plots
    return templates
