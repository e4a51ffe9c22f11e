"""A model's rules as a file that the user can edit, and that `fit --rules` reads."""

from latchhmm.errors import InputError
from latchhmm.forecast.explain.explainer import Explainer
from latchhmm.forecast.explain.findings import Finding, Findings
from latchhmm.latches.expressions.occurrences import as_rules
from latchhmm.latches.expressions.writing import write_rule
from latchhmm.latches.rules import Rule
from latchhmm.words import unmarked

_HEADER = "# One rule a line. Edit them, and give this file to fit --rules or check --rules."


def rules_text(explainer: Explainer) -> str:
    """In the order of `explain --all`, each under its words. A fit adds those of the stage."""
    if not explainer.model.is_crisp:
        raise _refusal('some of its latches are set by degrees (their rules begin "Roughly")')
    symbols, lines = explainer.model.input_symbols, [_HEADER]
    for finding in Findings(explainer).all:
        if not finding.is_stage:
            words = unmarked(explainer.names.capitalised(finding.description[1]))
            lines += ["", f"# {words}"]
            lines += [write_rule(rule, symbols) for rule in _rules(finding) if rule.tests]
    return "\n".join(lines) + "\n"


def _rules(finding: Finding) -> list[Rule]:
    if finding.rule is not None:
        return [finding.explainer.rules[finding.rule]]
    condition, words = finding.description
    rules = as_rules(condition, len(finding.explainer.model.input_symbols))
    if rules is None:
        raise _refusal(
            f"its exact block remembers more than a rule's latches can, as in: {unmarked(words)}"
        )
    return rules


def _refusal(reason: str) -> InputError:
    return InputError(f"this model cannot be written as rules: {reason}")
