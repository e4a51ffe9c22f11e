"""One HTML page that needs no script and no network."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import jinja2
import numpy as np
from markupsafe import Markup, escape

from latchhmm import __version__
from latchhmm.atomic import StrPath, write_text
from latchhmm.errors import InputError
from latchhmm.events.log import EventLog
from latchhmm.events.words import counted, listed
from latchhmm.explain import rules
from latchhmm.explain.diagram import diagram_of
from latchhmm.explain.findings import Finding, Findings
from latchhmm.explain.glossary import warn_if_unused
from latchhmm.explain.meanings import Meanings
from latchhmm.explain.names import CLOSE, OPEN, percent, shortened, spelled_out
from latchhmm.explain.stepwise import step_findings
from latchhmm.model.parameters import Model
from latchhmm.report import plots
from latchhmm.report.examples import examples_of
from latchhmm.report.gaps import gaps_of
from latchhmm.report.scores import scores_of
from latchhmm.report.study import UNKNOWN, Study

_MOST_RULES = 200
_LONGEST_NAME = 160
_MOST_WARNINGS = 20


class RuleRow(NamedTuple):
    condition: str
    label: str
    support: rules.Support | None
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
    warn_if_unused(meanings)
    if not len(log):
        raise InputError("the log has no case to report on")
    svg = diagram_of(meanings).svg
    facts: dict[str, Any] = {
        "version": __version__,
        "meanings": meanings,
        "names": meanings.names,
        "log": log,
        "diagram": Markup(svg),  # Graphviz escapes the text that it draws.
        "diagram_width": int(re.findall(r'width="(\d+)', svg)[0]),
        "warnings": [*log.warnings[:_MOST_WARNINGS], *_unseen_events(model, log)],
        "labels": Counter(map(str, log.labels or [])).most_common(8),
    }
    if meanings.is_stepwise:
        found = step_findings(meanings)
        facts["step_rules"] = [
            (rules.condition_words(f), f.consequence) for f in found[:_MOST_RULES]
        ]
        facts["notes"] = list(rules.step_notes(meanings, len(facts["step_rules"]), len(found)))
    else:
        study = Study(meanings, log)
        facts |= _rule_facts(study.findings)
        facts |= {"study": study, "scores": scores_of(study), "gaps": gaps_of(study)}
        facts["examples"] = examples_of(study)
        if log.labels and (n := int(np.sum(study.cases.labels == UNKNOWN))):
            facts["warnings"].append(
                f"Not scored: {counted(n, 'case')} of no class that the model knows."
            )
    write_text(path, _templates().get_template("page.html").render(facts))


def _rule_facts(findings: Findings) -> dict[str, Any]:
    def row(finding: Finding) -> RuleRow:
        label, effect = names.label(finding.label), rules.effect_of(finding, findings)
        words, support = rules.condition_words(finding), rules.support_of(finding)
        return RuleRow(words, label, support, effect)

    names, n_shown = findings.meanings.names, rules.n_worth_showing(findings, rules.MOST_SHOWN)
    otherwise = None
    if rest := rules.remaining_support(findings, n_shown):
        otherwise = RuleRow("All other cases", names.label(rest[0]), rest[1], "")
    return {
        "rules": list(map(row, findings.all[:_MOST_RULES])),
        "n_rules": len(findings.all),
        "n_shown": n_shown,
        "otherwise": otherwise,
        "notes": list(rules.notes(findings, n_shown)) if findings.all else rules.no_latch(findings),
    }


def _unseen_events(model: Model, log: EventLog) -> list[str]:
    known = set(model.input_symbols)
    occur = np.flatnonzero(np.bincount(log.coded.codes)).tolist()
    unseen = [log.coded.symbols[code] for code in occur if log.coded.symbols[code] not in known]
    return [f"The model has never seen, and ignores, {listed(unseen, 5)}."] * bool(unseen)


def _sentence(text: str) -> Markup:
    """Set the names apart. Everything stays text."""
    parts = re.split(f"{OPEN}(.*?){CLOSE}", text)
    return Markup().join(
        Markup("<code>{}</code>").format(shortened(part, _LONGEST_NAME)) if i % 2 else escape(part)
        for i, part in enumerate(parts)
    )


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
