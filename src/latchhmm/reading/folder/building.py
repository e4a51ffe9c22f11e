"""From a list of files to a store of shards, by tasks that threads or a cluster can run."""

import math
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from latchhmm.data.symbols import Symbol, in_order
from latchhmm.errors import InputError
from latchhmm.reading import limits
from latchhmm.reading.assembly import LabelUse
from latchhmm.reading.folder import splitting
from latchhmm.reading.folder.encoding import encode, settle_bad_rows, shard_name
from latchhmm.reading.folder.files import is_parquet
from latchhmm.reading.folder.job import Job, Runner, once
from latchhmm.reading.folder.labelling import deal_labels
from latchhmm.reading.folder.pieces import first_rows
from latchhmm.reading.folder.shard import Shard
from latchhmm.reading.folder.splitting import Spilled
from latchhmm.reading.options import Options
from latchhmm.reading.rows import check_names_occur
from latchhmm.reading.schema import LogSchema
from latchhmm.reading.timestamps import DATE_ORDERS
from latchhmm.reading.whole_file import plan_reading
from latchhmm.words import Remarks, counted, listed, quoted

# The least and the most. Each spill has a slice for each part, so both grow with the log, as far
# as memory allows, lest those slices become many and tiny.
PART_ROWS = 500_000, 1_000_000
SPILL_ROWS = 800_000, 2_000_000
_COUNT = re.compile(r"(\d[\d,]*) (case|row|outcome)s?\b([^(]*)")
_IN_MEMORY = "Name the files rather than their folder, to read them in memory"

Facts = list[dict[str, Any]]


@dataclass(frozen=True)
class Store:
    """A log on disk. The attributes that an EventLog also has mean the same."""

    shards: list[Shard]
    n_cases: int
    n_events: int
    symbols: tuple[Symbol, ...]
    classes: dict[Any, int]  # how many cases have each label; empty if there are no labels
    positive: list[Any] | None
    schema: LogSchema
    summary: str
    warnings: list[str]


def build(
    files: Sequence[str],
    options: Options,
    remembered: LogSchema | None,
    use: LabelUse,
    scratch: str,
    runner: Runner,
) -> Store:
    """Read `files` as `read_log` would. What an earlier run left in `scratch` is not redone."""
    wanted = options.over(remembered or LogSchema())
    _refuse_what_needs_memory(options, wanted)
    job = Job(scratch, options, wanted, wanted, use)
    facts = once(job.path("store.json"), lambda: _build(job, files, remembered, runner))
    for name in os.listdir(scratch):
        if name.startswith(("rows-", "split-", "part-")):
            os.unlink(job.path(name))
    schema = LogSchema.from_json(facts.pop("recipe"))
    return Store(
        **facts
        | {
            "shards": [Shard(job.path(shard_name(part))) for part in facts["shards"]],
            "symbols": _symbols([facts]),
            "classes": dict(facts["classes"]),
            "schema": schema,
        }
    )


def _refuse_what_needs_memory(options: Options, wanted: LogSchema) -> None:
    needs = {
        "--labels, other than a file,": not isinstance(options.labels, str | None),
        "--labels, with --window or --gap,": options.labels is not None and wanted.cuts_streams,
        "--incidents": options.incidents is not None,
        "--bins": options.bins,
        "--output": wanted.output,
        "raw text": wanted.raw or wanted.pattern,
    }
    for what, is_asked in needs.items():
        if is_asked:
            raise InputError(f"{what} cannot be used on a log that is streamed. {_IN_MEMORY}")


def _build(
    job: Job, files: Sequence[str], remembered: LogSchema | None, runner: Runner
) -> dict[str, Any]:
    surveys = runner.map("looking at the files", partial(_survey, job), files)
    examples = {layout: path for path, (layout, *_) in zip(files, surveys, strict=True)}
    for path, (layout, _, n_rows) in reversed(list(zip(files, surveys, strict=True))):
        examples[layout] = path if n_rows > 1 else examples[layout]
    plan = partial(_plan, job, remembered)
    [(schema, choices, remarks)] = runner.map("choosing columns", plan, [[*examples.values()]])
    total = sum(n_rows for *_, n_rows in surveys)
    n_parts = max(math.ceil(total / _within(total // 400, *PART_ROWS)), 1)
    if schema.case is None and n_parts > 1:
        raise InputError(f"a log with no case column cannot be cut into parts. {_IN_MEMORY}")
    job = replace(job, schema=schema, n_parts=n_parts, spill_rows=_within(total // 50, *SPILL_ROWS))

    choice_of, n_waiting = dict(zip(examples, choices, strict=True)), math.inf
    groups: list[list[splitting.Source]] = []
    for number, (path, (layout, _, n_rows)) in enumerate(zip(files, surveys, strict=True)):
        if n_waiting >= job.spill_rows:
            groups.append([])
            n_waiting = 0
        groups[-1].append(splitting.Source(number, path, choice_of[layout]))
        n_waiting += n_rows
    splits = runner.map("reading", partial(splitting.split, job), groups)
    spilled = _spilled(splits, files)
    if job.options.labels is not None and job.use != "unused":
        splits.append(deal_labels(job, spilled, runner))
    parts = _encode_all(job, spilled, runner)

    remarks.notes += _added_up(_all(splits + parts, "notes"))
    remarks.warnings += _added_up(_all(splits + parts, "warnings"))
    settle_bad_rows(job, files, splits + parts, remarks)
    check_names_occur(schema, job.options, set(_all(parts, "known")), remarks)
    name = files[0] if len(files) == 1 else counted(len(files), "file")
    kinds = ", ".join(dict.fromkeys(kind for _, kind, _ in surveys))
    return _whole(f"{name} ({kinds})", parts, remarks)


def _within(value: int, least: int, most: int) -> int:
    return min(max(value, least), most)


def _survey(job: Job, path: str) -> tuple[str, str, int]:
    table, n_rows = first_rows(path, job.options, job.wanted)
    return str(table.frame.schema), table.kind, n_rows


def _plan(
    job: Job, remembered: LogSchema | None, paths: Sequence[str]
) -> tuple[LogSchema, list[LogSchema], Remarks]:
    tables, remarks = [first_rows(path, job.options, job.wanted)[0] for path in paths], Remarks()
    return *plan_reading(tables, job.options, remembered, job.use, remarks), remarks


def _spilled(splits: Facts, files: Sequence[str]) -> Spilled:
    if len({facts["hash"] for facts in splits}) > 1:
        raise InputError("the workers hash differently: give them all one version of polars")
    n_types = Counter(name for name, _ in set(map(tuple, _all(splits, "types"))))
    mixed = [name for name, count in n_types.items() if count > 1]
    return Spilled(_all(splits, "spills"), mixed, not is_parquet(files[0]))


def _encode_all(job: Job, spilled: Spilled, runner: Runner) -> Facts:
    """One style of time holds throughout, so one part's dates may settle another's."""
    parts = runner.map("encoding", partial(encode, job, spilled, False), range(job.n_parts))
    if len(styles := sorted({facts.get("style") for facts in parts} - {None})) > 1:
        raise InputError(
            f"the times in column {quoted(job.schema.time[0])} are written in several styles "
            f"({listed(styles)}). Give --time-format, and --skip-bad-rows to leave out the others"
        )
    if styles and styles[0] in DATE_ORDERS:
        job = replace(job, schema=replace(job.schema, date_order=styles[0]))
    waiting = [facts["part"] for facts in parts if facts.get("undecided")]
    for facts in runner.map("encoding", partial(encode, job, spilled, True), waiting):
        parts[facts["part"]] = facts
    return parts


def _all(facts: Facts, key: str) -> list[Any]:
    return [item for some in facts for item in some.get(key) or []]


def _added_up(messages: Iterable[str]) -> list[str]:
    """Messages that differ only in a count and in their examples become one, with the sum."""
    first: dict[Any, str] = {}
    totals: Counter[Any] = Counter()
    for message in messages:
        match = _COUNT.search(message)
        key = (message[: match.start()], match[2], match[3]) if match else message
        first.setdefault(key, message)
        totals[key] += int(match[1].replace(",", "")) if match else 0
    return [
        _COUNT.sub(counted(totals[key], key[1]) + r"\3", message, 1) if totals[key] else message
        for key, message in first.items()
    ]


def _symbols(facts: Facts) -> tuple[Symbol, ...]:
    return in_order({tuple(s) if isinstance(s, list) else s for s in _all(facts, "symbols")})


def _whole(source: str, parts: Facts, remarks: Remarks) -> dict[str, Any]:
    """The fields of a Store, as JSON values."""
    filled = [facts for facts in parts if "cases" in facts]
    if not filled:
        raise InputError(next(facts["why_empty"] for facts in parts if facts.get("why_empty")))
    if any(facts["has_label_column"] for facts in filled):
        # Where a part has no label at all, reading took it for a log without labels.
        if n_unlabelled := sum(f["cases"] for f in filled if not f["has_label_column"]):
            message = f"{counted(n_unlabelled, 'case')} with no label left out"
            remarks.notes = _added_up([*remarks.notes, message])
            remarks.warnings = [w for w in remarks.warnings if not w.endswith("are no labels")]
        filled = [facts for facts in filled if facts["has_label_column"]]
    symbols, classes = _symbols(filled), Counter[Any]()
    if len(symbols) > limits.SYMBOLS:
        raise InputError(
            f"the log has {len(symbols):,} different events, and the limit is {limits.SYMBOLS:,}. "
            "Choose a column that says what kind of event each row is (--event)"
        )
    for label, count in _all(filled, "labels"):
        classes[label] += count
    first = next((facts for facts in filled if facts["style"]), filled[0])
    n_cases, n_events = (sum(facts[key] for facts in filled) for key in ("cases", "events"))
    sizes = counted(n_cases, "case"), counted(n_events, "event"), counted(len(symbols), "symbol")
    roles = [*first["roles"], *_label_summary(first, classes)]
    return {
        "shards": [facts["part"] for facts in filled],
        "n_cases": n_cases,
        "n_events": n_events,
        "symbols": symbols,
        "classes": [(label, classes[label]) for label in in_order(classes)],
        "positive": None if first["positive"] is None else sorted(set(_all(filled, "positive"))),
        "recipe": first["recipe"],
        "summary": "; ".join([f"{source}: {', '.join(sizes)}", ", ".join(roles), *remarks.notes]),
        "warnings": [*remarks.warnings, *_all(filled, "doubts")],
    }


def _label_summary(part: dict[str, Any], classes: Counter[Any]) -> list[str]:
    """The part's own summary, with the counts of the whole log."""
    if not classes:
        return []
    label, count = part["labels"][0]
    origin = part["label_summary"].rpartition(f" ({label!s:.40} {count:,}")[0]
    tally = ", ".join(f"{label!s:.40} {count:,}" for label, count in classes.most_common(5))
    return [f"{origin} ({tally}{', ...' if len(classes) > 5 else ''})"]
