"""The whole query: a column for each rule, and the answer that they add up to."""

from dataclasses import replace
from typing import Any

from latchhmm.errors import InputError
from latchhmm.forecast.explain.explainer import Explainer
from latchhmm.forecast.explain.findings import Findings
from latchhmm.latches.rules import named_categories
from latchhmm.latches.sql.conditions import Conditions
from latchhmm.latches.sql.query import Query, number, refusal
from latchhmm.latches.sql.steps import StepTables
from latchhmm.reading.question.period import given_time
from latchhmm.reading.schema import LogSchema
from latchhmm.words import quoted, unmarked

_TERMS_IN_A_SUM = 500  # DuckDB limits how deeply an expression nests.
_LEAST_EXPONENT = -700  # PostgreSQL raises an error where exp would underflow.


def to_sql(
    explainer: Explainer, dialect: str, table: str, order: str | None = None, as_of: Any = None
) -> str:
    """`table` may have a schema before a dot."""
    query, model = Query(dialect), explainer.rule_model
    if explainer.is_stepwise:
        raise refusal("it has an output at every step, and a query gives one row for each case")
    if not model.is_crisp:
        raise refusal('some of its latches are set by degrees (their rules begin "Roughly")')
    if not all(parts := table.split(".")):
        raise InputError(f"{quoted(table)} is not the name of a table")
    schema, values = _schema(explainer, order)
    steps = StepTables(query, schema, model.input_symbols, values)
    if as_of is not None and not schema.time:
        raise InputError("--as-of needs times, and this model has no time column")
    seconds = None if as_of is None else given_time(as_of, schema)
    steps.read(".".join(map(query.identifier, parts)), seconds)

    findings, latches = Findings(explainer), Conditions(steps, model, explainer.names)
    rules, columns = [], []
    for position, finding in enumerate(findings.all, 1):
        condition, words = finding.description
        rules.append(name := f"rule_{position}")
        comment = unmarked(explainer.names.capitalised(words))
        columns.append(f"-- {comment}\n  {latches.holds(condition)} AS {name}")
    latches.gather()
    query.add("rules", query.select(["id", *columns]), once=True)
    answers = _answers(query, findings, rules)
    columns, source = ['id AS "case"', *answers, *rules], query.latest
    if schema.forecasts:
        columns.append("status")
        source += " FULL JOIN _cases USING (id)"
    select = query.select(columns, source=source)
    notes = "".join(f"-- {line}\n" for line in _notes(schema))
    return f"{notes}{query.finished(select)}\n"


def _schema(explainer: Explainer, order: str | None) -> tuple[LogSchema, dict[str, set[str]]]:
    """How the table is read, and the columns that the rules test, with their categories."""
    schema = LogSchema.from_json(explainer.reading or {})
    model, named = explainer.rule_model, named_categories(explainer.rules)
    use, uses_time = dict(schema.use), model.uses_time
    for part in (part for latch in model.latches for part in latch.set_by.parts):
        if part.column_read is not None:
            use.setdefault(part.column_read, "numbers" if part.unit == "number" else "categories")
    schema = replace(schema, uses_clock=model.uses_clock)
    if schema.makes_templates:
        raise refusal("its events are templates of free text, which only latchhmm can match")
    if schema.cuts_streams and not schema.forecasts and (schema.window or schema.lead):
        raise refusal("it labels whole windows of a stream. Fit it again, as a forecast")
    if schema.file_order:
        schema = replace(schema, time=(), start=())
    if not schema.event:  # It was fitted on sequences.
        schema = replace(schema, case=schema.case or "case", event=("event",))
    if (uses_time or schema.cuts_streams or schema.at_age) and not schema.time:
        raise refusal("it tests times, and has no time column. Name one with --time")
    if schema.ties_matter and not (order or schema.order):
        raise InputError(
            "the answer depends on the order of events with equal times, which a database does not "
            "keep. Name a column that gives it, such as a row number, with --order"
        )
    return replace(schema, order=order or schema.order, use=use, uses_time=uses_time), named


def _answers(query: Query, findings: Findings, rules: list[str]) -> list[str]:
    model, answers = findings.explainer.rule_model, []
    is_number = model.output.is_number
    titles = ["prediction"] if is_number else [f"p_{y}" for y in model.output_symbols]
    # In the order in which `predict` adds them, so that the sums round alike.
    named = sorted(zip(rules, findings.all, strict=True), key=lambda pair: pair[1].states[0])
    for y, base in enumerate(findings.base):
        values = [(rule, finding.values[y]) for rule, finding in named]
        if findings.explainer.is_table:
            lines = "".join(f"\n    WHEN {rule} THEN {_real(p)}" for rule, p in values)
            answers.append(
                f"CAST({f'CASE{lines} END' if lines else _real(base)} AS DOUBLE PRECISION)"
            )
        else:
            terms = [f"CASE WHEN {rule} THEN {_real(w)} ELSE 0 END" for rule, w in values if w]
            answers.append(_sum(["CAST(0 AS DOUBLE PRECISION)", *terms, _real(base)]))
    if model.output.least is not None:
        answers = [f"greatest({sql}, 0)" for sql in answers]
    if not (is_number or findings.explainer.is_table):
        answers = _softmax(query, answers)
    return [
        f"{sql} AS {query.result_column(name)}" for sql, name in zip(answers, titles, strict=True)
    ]


def _sum(terms: list[str]) -> str:
    parts = (terms[i : i + _TERMS_IN_A_SUM] for i in range(0, len(terms), _TERMS_IN_A_SUM))
    return " + ".join("(" + "\n    + ".join(part) + ")" for part in parts)


def _softmax(query: Query, sums: list[str]) -> list[str]:
    scores, odds = ([f"{kind}_{y + 1}" for y in range(len(sums))] for kind in ("score", "odds"))
    columns = [f"{sql} AS {score}" for sql, score in zip(sums, scores, strict=True)]
    query.add("scores", query.select(["*", *columns]), once=True)
    top = f"greatest({', '.join(scores)})"
    columns = [
        f"exp(greatest({score} - {top}, {_LEAST_EXPONENT})) AS {name}"
        for score, name in zip(scores, odds, strict=True)
    ]
    query.add("odds", query.select(["*", *columns]))
    return [f"{name} / ({' + '.join(odds)})" for name in odds]


def _real(value: float) -> str:
    """Never a decimal, whose sums DuckDB could round."""
    text = number(value)
    return text if "e" in text else f"{text}e0"


def _notes(schema: LogSchema) -> list[str]:
    unit = "stream" if schema.cuts_streams else "case"
    notes = [
        f"One row for each {unit}. rule_N says whether rule N of `latchhmm explain --all` holds."
    ]
    if not schema.order:
        events = "Events of equal time" if schema.time else "Events"
        notes += [
            f"{events} are taken in the order in which the database scans them, which it does",
            "not promise to keep. To be sure of it, name a column with --order.",
        ]
    return notes
