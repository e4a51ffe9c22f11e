"""Labels or incidents from a second file, which is matched to the cases of all parts at once."""

from dataclasses import replace
from functools import partial

import numpy as np

from latchhmm.reading.assembling.sidefiles import labels_from_file, load_incidents
from latchhmm.reading.decoding.coding import tidied
from latchhmm.reading.folder.job import Job, Runner, once
from latchhmm.reading.folder.splitting import PLACE, Spilled, read_part
from latchhmm.reading.options import Options
from latchhmm.words import Remarks


def distribute_labels(job: Job, spilled: Spilled, runner: Runner) -> Remarks:
    """Leave each part's labels in the scratch folder, and return the remarks on the file."""
    runner.map("listing the cases", partial(_list_cases, job, spilled), range(job.n_parts))
    task = partial(once, job.path("part-dealt.json"), kind=Remarks)
    return runner.map("labelling", task, [partial(_distribute, job)])[0]


def find_incidents(job: Job, spilled: Spilled, runner: Runner, remarks: Remarks) -> Job:
    """The job, with the incidents themselves in place of their file."""
    if job.span is None:  # No row could be read.
        return job
    streams = runner.map(
        "listing the streams", partial(_list_streams, job, spilled), range(job.n_parts)
    )
    names = [name for some in streams for name in some]
    incidents = load_incidents(job.options, job.schema, names, job.span, remarks)
    return replace(job, options=replace(job.options, incidents=incidents))


def _list_streams(job: Job, spilled: Spilled, part: int) -> list[str]:
    frame, case = read_part(job, spilled, part), job.schema.case
    return [] if frame is None else tidied(frame[case].unique()).to_list() if case else [""]


def with_labels_of(job: Job, part: int) -> Options:
    """The options for one part, with its own labels in place of the file."""
    if job.options.labels is None:
        return job.options
    settings = {name: value for name, value in job.options.settings.items() if name != "label"}
    return replace(job.options, settings=settings, labels=once(_labels_path(job, part), dict))


def _list_cases(job: Job, spilled: Spilled, part: int) -> None:
    def first_places() -> dict[str, int]:
        if (frame := read_part(job, spilled, part)) is None:
            return {}
        case = str(job.schema.case)
        rows = frame.select(case, PLACE).unique(case, keep="first", maintain_order=True)[::-1]
        return dict(zip(tidied(rows[case]), rows[PLACE], strict=True))

    once(_cases_path(job, part), first_places)


def _distribute(job: Job) -> Remarks:
    ids: list[str] = []
    places, sizes = [], []
    for part in range(job.n_parts):
        place_of = once(_cases_path(job, part), dict)
        place_of.pop("", None)
        ids += place_of
        places.append(np.fromiter(place_of.values(), np.int64))
        sizes.append(len(place_of))
    # A file with no ids lists its labels in the order in which the cases first appear.
    order, remarks = np.argsort(np.concatenate(places)), Remarks()
    labels = labels_from_file(job.options, job.schema, [ids[i] for i in order.tolist()], remarks)
    codes, start = labels.codes[np.argsort(order)], 0
    for part, size in enumerate(sizes):
        pairs = zip(ids[start : start + size], codes[start : start + size].tolist(), strict=True)
        own = {case: labels.values[code] for case, code in pairs if code >= 0}
        once(_labels_path(job, part), own.copy)
        start += size
    return remarks


def _cases_path(job: Job, part: int) -> str:
    return job.path(f"part-cases-{part}.json")


def _labels_path(job: Job, part: int) -> str:
    return job.path(f"part-labels-{part}.json")
