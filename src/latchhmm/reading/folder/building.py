"""From a list of files to a store of shards, by tasks that threads or a cluster can run."""

import math
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from latchhmm.data.events import offsets_of
from latchhmm.errors import InputError
from latchhmm.reading.assembling.cases import Timeline
from latchhmm.reading.assembling.summary import describe_source
from latchhmm.reading.decoding.naming import check_names_occur
from latchhmm.reading.decoding.plan import check_process, no_line_matches, plan_reading
from latchhmm.reading.decoding.rows import with_templates
from latchhmm.reading.decoding.stack import Stack, settle
from latchhmm.reading.decoding.value_columns import choose_values
from latchhmm.reading.folder.encoding import encode, export_of_part, look_at_times, part_stack
from latchhmm.reading.folder.job import LINE_BITS, Job, Runner, TaskResult, once
from latchhmm.reading.folder.labelling import distribute_labels, find_incidents
from latchhmm.reading.folder.pieces import first_rows
from latchhmm.reading.folder.splitting import LogFile, Spilled, Split, split
from latchhmm.reading.folder.store import Store, StoreFile, merged
from latchhmm.reading.options import LabelUse, Options
from latchhmm.reading.question import settling
from latchhmm.reading.question.period import Extent, span_of
from latchhmm.reading.question.settling import Export
from latchhmm.reading.schema import LogSchema
from latchhmm.reading.times.seconds import DATE_ORDERS
from latchhmm.words import Remarks, listed, quoted

# The least and the most. Each spill has a slice for each part, so both grow with the log, as far
# as memory allows, lest those slices become many and tiny.
PART_ROWS = 500_000, 1_000_000
SPILL_ROWS = 800_000, 2_000_000
ROWS_TO_SETTLE = 3_000_000  # Up to so many, the question is exactly that of the log in memory.
_IN_MEMORY = "Name the files rather than their folder, to read them in memory"


class _Survey(NamedTuple):
    layout: str  # equal for files with the same columns
    kind: str
    unit: str
    n_rows: int  # about


class _Plan(NamedTuple):
    schema: LogSchema
    choices: list[LogSchema]
    remarks: Remarks
    has_plain_times: bool  # whether each part can tell their style by itself


def build(
    files: Sequence[str],
    options: Options,
    remembered: LogSchema | None,
    use: LabelUse,
    scratch: str,
    runner: Runner,
) -> Store:
    """Read `files` as `read_log` would. What an earlier run left in `scratch` is not redone."""
    check_process()
    wanted = options.over(remembered or LogSchema())
    _refuse_what_needs_memory(options, wanted)
    job = Job(scratch, options, wanted, wanted, use)
    stored = once(
        job.path("store.json"), partial(_build, job, files, remembered, runner), StoreFile
    )
    for name in os.listdir(scratch):
        if name.startswith(("rows-", "split-", "part-")):
            os.unlink(job.path(name))
    return stored.opened(scratch)


def _refuse_what_needs_memory(options: Options, wanted: LogSchema) -> None:
    needs = {
        "--labels, other than a file,": not isinstance(options.labels, str | None),
        "--labels, with --window or --gap,": options.labels is not None and wanted.cuts_streams,
        "--bins": options.bins,
        "--output": wanted.output,
    }
    for what, is_asked in needs.items():
        if is_asked:
            raise InputError(f"{what} cannot be used on a log that is streamed. {_IN_MEMORY}")


def _build(
    job: Job, files: Sequence[str], remembered: LogSchema | None, runner: Runner
) -> StoreFile:
    surveys = runner.map("looking at the files", partial(_survey, job), files)
    examples = {survey.layout: path for path, survey in zip(files, surveys, strict=True)}
    for path, survey in reversed(list(zip(files, surveys, strict=True))):
        examples[survey.layout] = path if survey.n_rows > 1 else examples[survey.layout]
    [plan] = runner.map("choosing columns", partial(_plan, job, remembered), [[*examples.values()]])
    job, remarks = _sized(replace(job, schema=plan.schema), surveys), plan.remarks

    choice_of = dict(zip(examples, plan.choices, strict=True))
    splits = runner.map("reading", partial(split, job), _groups(job, files, surveys, choice_of))
    for some in splits:
        remarks.add(some.remarks)
    spilled = Spilled.of(splits, has_headers=surveys[0].unit == "line" and not job.schema.raw)
    if job.schema.makes_templates and not job.schema.templates:
        job = replace(job, schema=_with_templates(job.schema, splits, files[0]))
    if job.options.use or job.options.use_all or "target" in job.options.settings:
        [(schema, chosen)] = runner.map("choosing values", partial(_values, job), [spilled])
        job, remarks.unused = replace(job, schema=schema), {}
        remarks.add(chosen)
    needs_end = job.schema.durations or job.schema.forecasts or job.schema.spacing
    if job.schema.time and (needs_end or job.options.as_of or not plan.has_plain_times):
        job = _with_times_settled(job, spilled, runner, remarks)
    if job.options.labels is not None and job.use != "unused":
        remarks.add(distribute_labels(job, spilled, runner))
    if job.options.incidents is not None:
        job = find_incidents(job, spilled, runner, remarks)
    if job.span is not None and (job.schema.forecasts or job.schema.slower_than):
        job = _with_question_settled(job, remembered is None, spilled, runner, remarks)
    parts = runner.map("encoding", partial(encode, job, spilled), range(job.n_parts))
    _one_style([part.style for part in parts], job.schema)

    _settle([*splits, *parts], files, surveys, job.options, remarks)
    check_names_occur(job.schema, job.options, {n for part in parts for n in part.known}, remarks)
    return merged(describe_source(files, [survey.kind for survey in surveys]), parts, remarks)


def _survey(job: Job, path: str) -> _Survey:
    table, n_rows = first_rows(path, job.options, job.wanted)
    return _Survey(str(table.frame.schema), table.kind, table.unit, n_rows)


def _plan(job: Job, remembered: LogSchema | None, paths: Sequence[str]) -> _Plan:
    tables, remarks = [first_rows(path, job.options, job.wanted)[0] for path in paths], Remarks()
    schema, choices = plan_reading(tables, job.options, remembered, job.use, remarks)
    stack = Stack(tables, choices)
    # The first rows show which columns there are. What they hold is judged later, on whole cases.
    schema = choose_values(stack, schema, replace(job.options, use=(), use_all=False), remarks)
    choose_values(stack, schema, replace(job.options, use_all=False), Remarks())
    times = stack.column("time")
    is_plain = times.dtype.is_temporal() or times.cast(str).str.contains(r"^\s*\d{4}").all()
    return _Plan(schema, choices, remarks, is_plain)


def _sized(job: Job, surveys: Sequence[_Survey]) -> Job:
    def within(value: int, least: int, most: int) -> int:
        return min(max(value, least), most)

    total = sum(survey.n_rows for survey in surveys)
    n_parts = max(math.ceil(total / within(total // 400, *PART_ROWS)), 1)
    if job.schema.case is None and n_parts > 1:
        raise InputError(f"a log with no case column cannot be cut into parts. {_IN_MEMORY}")
    to_settle = math.ceil(ROWS_TO_SETTLE * n_parts / max(total, 1))
    spill_rows = within(total // 50, *SPILL_ROWS)
    return replace(job, n_parts=n_parts, n_parts_to_settle=to_settle, spill_rows=spill_rows)


def _groups(
    job: Job, files: Sequence[str], surveys: Sequence[_Survey], choice_of: dict[str, LogSchema]
) -> list[list[LogFile]]:
    """Files that together fill a spill."""
    groups: list[list[LogFile]] = []
    n_waiting = math.inf
    for number, (path, survey) in enumerate(zip(files, surveys, strict=True)):
        if n_waiting >= job.spill_rows:
            groups.append([])
            n_waiting = 0
        groups[-1].append(LogFile(number, path, choice_of[survey.layout]))
        n_waiting += survey.n_rows
    return groups


def _with_templates(schema: LogSchema, splits: Sequence[Split], name: str) -> LogSchema:
    counts = Counter[str]()
    for some in splits:
        counts.update(some.lines)
    if not counts:
        raise no_line_matches(name, schema)
    return with_templates(schema, counts)


def _values(job: Job, spilled: Spilled) -> tuple[LogSchema, Remarks]:
    """A part is a random sample of whole cases, so its verdict on a column serves for all."""
    stacks = (part_stack(job, spilled, part) for part in range(job.n_parts))
    stack, remarks = next(filter(None, stacks), None), Remarks()
    return choose_values(stack, job.schema, job.options, remarks) if stack else job.schema, remarks


def _with_times_settled(job: Job, spilled: Spilled, runner: Runner, remarks: Remarks) -> Job:
    """One part's dates may settle the order of another's, and all must know where the log ends."""
    task = partial(look_at_times, job, spilled)
    parts = [found for found in runner.map("reading times", task, range(job.n_parts)) if found]
    if not parts:
        return job
    style = _one_style([readings[0].style for readings in parts if len(readings) == 1], job.schema)
    if style in DATE_ORDERS:
        job = replace(job, schema=replace(job.schema, date_order=style))
    order = job.schema.date_order
    own = [next((one for one in found if one.style == order), found[0]) for found in parts]
    extent, is_dated = Extent.joined([one.extent for one in own]), own[0].is_dated
    return replace(job, span=span_of(extent, job.options.as_of, job.schema, is_dated, remarks))


def _with_question_settled(
    job: Job, is_new: bool, spilled: Spilled, runner: Runner, remarks: Remarks
) -> Job:
    """Parts are random samples of whole cases, so in a large log the first few serve for all."""
    exports: list[Export] = []
    task, n_read = partial(export_of_part, job, spilled), 0
    while n_read < job.n_parts and not exports:
        some = range(n_read, min(n_read + job.n_parts_to_settle, job.n_parts))
        exports += filter(None, runner.map("settling the question", task, some))
        n_read = some.stop
    if not exports:
        return job
    timeline = _joined([export.timeline for export in exports])
    log = exports[0]._replace(timeline=timeline, share=n_read / job.n_parts)
    schema, period = settling.settle(log, job.schema, job.options, is_new, remarks)
    return replace(job, schema=schema, period=period)


def _joined(parts: Sequence[Timeline]) -> Timeline:
    firsts = offsets_of(np.array([part.case[-1] + 1 for part in parts]))
    pairs = zip(parts, firsts, strict=False)
    renumbered = [part._replace(case=part.case + first) for part, first in pairs]
    return Timeline(*map(np.concatenate, zip(*renumbered, strict=True)))


def _one_style(styles: Sequence[str | None], schema: LogSchema) -> str | None:
    if len(found := sorted(set(filter(None, styles)))) > 1:
        raise InputError(
            f"the times in column {quoted(schema.time[0])} are written in several styles "
            f"({listed(found)}). Give --time-format, and --skip-bad-rows to leave out the others"
        )
    return next(iter(found), None)


def _settle(
    tasks: Sequence[TaskResult],
    files: Sequence[str],
    surveys: Sequence[_Survey],
    options: Options,
    remarks: Remarks,
) -> None:
    """Stop at the first bad row of the whole log, or count them all."""
    first = f"{files[0]} has no events"
    if faults := [fault for found in tasks for fault in found.faults]:
        place, reason = min(faults)
        number, line = divmod(place, 1 << LINE_BITS)
        first = f"{files[number]}, {surveys[number].unit} {line}: {reason}"
    n_bad, has_rows = sum(found.n_bad for found in tasks), any(found.has_rows for found in tasks)
    settle(first, n_bad, has_rows, options.skip_bad_rows, remarks)
