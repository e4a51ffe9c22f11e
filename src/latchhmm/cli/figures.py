"""Figures of quality as text and as JSON, for `fit` and `evaluate`."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from latchhmm.data.question import Question
    from latchhmm.forecast.evidence.drift import Change
    from latchhmm.forecast.evidence.performance import Figures, PrefixFigures
    from latchhmm.hmm.model import BlockModel

MOST_CLASSES = 20
_COUNTS = "cases", "moments", "events", "confusion", "flagged", "right", "caught", "outcomes"
_MANY = 100  # cases, of which some are usually held out


def fit_text(model: "BlockModel", stored: Any, split: str) -> str:
    """What `fit` prints below the rules. `stored` is the model's evidence."""
    from latchhmm.forecast.evidence.performance import extent
    from latchhmm.forecast.evidence.record import Evidence

    evidence = Evidence.of(model, stored)
    assert evidence.quality is not None
    where = "On " + extent(evidence.quality, evidence.question, "held-out", evidence.unit)
    if not evidence.held_out:
        training = extent(evidence.quality, evidence.question, "training", evidence.unit)
        where = f"With too few cases to hold some out, on the {training}"
        if (
            evidence.unit == "case"
            and evidence.question.judged != "stream"
            and evidence.n_cases >= _MANY
        ):
            where = f"As learning needed every case, on the {training}"
    elif split == "time":
        where += ", the latest"
    lines = list(quality_lines(where, evidence.quality, evidence.question, evidence.baseline))
    lines += alarm_lines(model, evidence.quality, evidence.question)
    if evidence.sample is not None:
        unit = "moments" if evidence.question.judged == "stream" else "cases"
        refit = "all" if evidence.refit_sample is None else f"one of {evidence.refit_sample:,}"
        lines.append(
            f"The search saw a sample of {evidence.sample:,} {unit}, and the model was then fitted "
            f"to {refit}."
        )
    if evidence.measured_share is not None:
        share = f"{evidence.measured_share:.0%}" if evidence.measured_share >= 0.01 else "part"
        lines.append(f"The figures come from a random {share} of all that was held out.")
    return "\n".join(lines)


def fit_json(model: "BlockModel", stored: Any) -> dict[str, Any]:
    """`evaluate`'s keys for the held-out cases, and more."""
    import msgspec

    from latchhmm.forecast.evidence.drift import changes
    from latchhmm.forecast.explain.explainer import Explainer
    from latchhmm.forecast.explain.findings import Findings

    explainer = Explainer(model, stored)
    evidence = explainer.evidence
    assert evidence.quality is not None
    facts = figures_json(model, evidence.quality, 0)
    if evidence.supports is not None:
        findings = Findings(explainer)
        rates = [rate for finding in findings.all if (rate := finding.rate) is not None]
        found = changes(findings, rates, evidence.n_cases, has_labels=True)
        facts["rules"] = [change.to_json() for change in found]
    baseline = _with_whole_counts(evidence.baseline)
    leaks = [msgspec.to_builtins(leak) | {"text": str(leak)} for leak in evidence.leaks]
    return facts | {"baseline": baseline, "held_out": evidence.held_out, "leaks": leaks}


def figures_json(model: "BlockModel", figures: "Figures", n_unknown: int) -> dict[str, Any]:
    """With a row for each class."""
    figures = _with_whole_counts(figures)
    if "confusion" not in figures:
        return dict(figures)
    table, rows = figures["confusion"], []
    for y, label in enumerate(model.output_symbols):
        right, actual, called = table[y][y], sum(table[y]), sum(row[y] for row in table)
        precision, recall = (right / whole if whole else None for whole in (called, actual))
        rows.append(
            {"class": label, "cases": round(actual), "precision": precision, "recall": recall}
        )
    return {**figures, "unknown_labels": n_unknown, "classes": rows}


def _with_whole_counts(value: Any, key: str = "") -> Any:
    """A model file keeps counts as floats, since cases may be weighted."""
    if isinstance(value, dict):
        return {name: _with_whole_counts(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_with_whole_counts(item, key) for item in value]
    return int(value) if key in _COUNTS and value % 1 == 0 else value


def quality_lines(
    where: str, figures: "Figures", question: "Question", baseline: "Figures | None" = None
) -> Iterator[str]:
    from latchhmm.latches.language.quantities import rough_amount

    def stated(title: str, key: str, is_compared: bool = True) -> str:
        values = [one.get(key) for one in (figures, baseline if is_compared else None) if one]
        own, *others = (say(key, value) for value in values)
        return f"{title} {own}{''.join(f' (baseline {other})' for other in others)}"

    def say(key: str, value: Any) -> str:
        if key in ("mae", "rmse"):
            return rough_amount(value, question.is_duration, digits=3)
        return f"{value:.4f}" if key == "log_loss" else _share(value)

    if "mae" in figures:
        parts = [stated("mean absolute error", "mae"), stated("RMSE", "rmse")]
    else:
        parts = [stated("accuracy", "accuracy", False), stated("log-loss", "log_loss")]
        if figures["auc"] is not None:
            parts.append(stated("AUC", "auc", question.has_stage))
    yield f"{where}: {', '.join(parts)}"
    peers, stage = "cases at the same stage", "how far a case has got"
    if question.judged == "stream":
        peers, stage = "moments that are as busy", "how busy the log is"
    notes = [f"AUC compares {peers}."] if "pooled_auc" in figures else []
    if baseline is not None:
        knows = f"knows only {stage}" if question.has_stage else "gives every case the same answer"
        notes.append(f"The baseline {knows}.")
    if notes:
        yield " ".join(notes)


def alarm_lines(model: "BlockModel", figures: "Figures", question: "Question") -> Iterator[str]:
    """What `watch` would print of a forecast."""
    from latchhmm.forecast.evidence.alarms import alarm_sentences
    from latchhmm.latches.model import RuleModel

    if question.is_forecast and isinstance(model, RuleModel) and not model.knows_only_stage:
        yield from alarm_sentences(figures.get("alarms", []))


def class_lines(classes: Sequence[dict[str, Any]]) -> list[str]:
    shown = sorted(classes, key=lambda entry: -entry["cases"])[:MOST_CLASSES]
    rows = [
        [f"{c['cases']:,}", _share(c["precision"]), _share(c["recall"]), str(c["class"])]
        for c in shown
    ]
    lines = _table(["count", "precision", "recall", "class"], rows)
    if len(classes) > len(shown):
        lines.append(f"  and {len(classes) - len(shown):,} more, which --json lists")
    return lines


def prefix_lines(prefixes: "Sequence[PrefixFigures]") -> list[str]:
    rows = [[f"{p['events']:,}", f"{p['cases']:,}", _share(p["auc"]), ""] for p in prefixes]
    title = "AUC after the first events, of the cases that have as many:"
    return [title, *_table(["events", "cases", "AUC", ""], rows)]


def drift_lines(found: "list[Change]") -> Iterator[str]:
    """The rules that changed, and then the findings that did not."""
    from latchhmm.forecast.evidence.drift import verdict
    from latchhmm.forecast.explain.rules import MOST_SHOWN

    yield verdict(found)
    changed = [change for change in found if change.drifted]
    steady = [change for change in found if change.finding.is_shown and not change.drifted]
    for change in *changed[: 2 * MOST_SHOWN], *steady[:MOST_SHOWN]:
        now, then = change.words()
        yield f"{change.number:3}. {change.to_json()['text']}:"
        yield f"     {'CHANGED: ' if change.drifted else ''}now {now}; was {then}"
    if changed[2 * MOST_SHOWN :] or steady[MOST_SHOWN:]:
        yield "     --json lists every rule."


def _share(value: float | None) -> str:
    """Only a perfect figure reads as 1."""
    return "-" if value is None else f"{value if value == 1 else min(value, 0.9999):.4f}"


def _table(header: list[str], rows: list[list[str]]) -> list[str]:
    """Columns of numbers, and a last one of text."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    return [
        "  ".join(["", *map(str.rjust, row[:-1], widths), row[-1].replace("\n", "\\n")]).rstrip()
        for row in (header, *rows)
    ]
