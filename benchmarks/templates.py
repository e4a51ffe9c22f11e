"""Grouping accuracy of the templates on Loghub's 16 samples, from whole lines with no settings.

A line is grouped rightly if the lines that share our template are just those that share Loghub's.
"""

import argparse
import csv
import gzip
from collections import Counter
from pathlib import Path

from latchhmm.reading.decoding.templates import learn_templates, template_finder
from latchhmm.reading.formats.detect import read_table
from latchhmm.reading.options import Options
from latchhmm.reading.schema import MASKING, LogSchema

DATA = Path(__file__).resolve().parents[2] / "shared" / "formats" / "loghub"


def read_loghub(folder: Path) -> dict[str, tuple[list[str], list[str]]]:
    """For each log, our template and Loghub's for every line."""
    with gzip.open(folder / "templates.csv.gz", "rt") as stream:
        rows = list(csv.DictReader(stream))
    return {
        name: (_templates(folder / f"{name}.log.gz"), [r[name] for r in rows]) for name in rows[0]
    }


def _templates(path: Path) -> list[str]:
    """In the order of the lines, which `read_events` would give up for that of their times."""
    options, schema = Options(), LogSchema(window=3600)
    lines = read_table(path, options, schema).frame["event"].to_list()
    return list(map(template_finder(learn_templates(Counter(lines)), MASKING), lines))


def grouping_accuracy(ours: list[str], theirs: list[str]) -> float:
    own, other, both = Counter(ours), Counter(theirs), Counter(zip(ours, theirs, strict=True))
    return sum(n for (a, b), n in both.items() if own[a] == n == other[b]) / len(ours)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA, help="the folder of Loghub's samples")
    logs = read_loghub(parser.parse_args().data)
    print("| Log | Templates | Loghub's | Grouping accuracy |\n|---|--:|--:|--:|")
    for name, (ours, theirs) in logs.items():
        score = grouping_accuracy(ours, theirs)
        print(f"| {name} | {len(set(ours))} | {len(set(theirs))} | {score:.3f} |")
    print(
        f"| mean | | | {sum(grouping_accuracy(*pair) for pair in logs.values()) / len(logs):.3f} |"
    )


if __name__ == "__main__":
    main()
