"""Show a model's rules, its diagram or its SQL, or tell how one case got its answer."""

import argparse
import json
import sys
import warnings
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from latchhmm.cli.data import add_data_options, data_options, load_log
from latchhmm.cli.terminal import show
from latchhmm.errors import InputError, LatchWarning

if TYPE_CHECKING:
    from latchhmm.forecast.explain.explainer import Explainer
    from latchhmm.forecast.explain.story import Story
    from latchhmm.hmm.model import BlockModel
    from latchhmm.reading.log import EventLog


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a file that fit wrote")
    parser.add_argument("data", nargs="*", metavar="DATA", help="log files that hold the case")
    parser.add_argument("--id", metavar="CASE", help="tell this case's story")
    parser.add_argument(
        "--format",
        choices=("text", "json", "dot", "svg", "sql", "rules"),
        default="text",
        help="text or json for the rules or the story; dot or svg for the diagram; sql for a "
        "query; rules for a file to edit, which fit --rules reads",
    )
    parser.add_argument(
        "--dialect", choices=("duckdb", "postgres"), help="the query's database (default: duckdb)"
    )
    parser.add_argument("--table", metavar="NAME", help="the table that it reads (default: events)")
    parser.add_argument("--all", action="store_true", help="leave no rule or event out of the text")
    add_names_option(parser)
    add_data_options(parser)


def add_names_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--names", metavar="FILE", help="a table or a JSON object that maps events to descriptions"
    )


def load_names(args: argparse.Namespace) -> dict[str, str] | None:
    from latchhmm.latches.language.glossary import read_names

    return None if args.names is None else read_names(args.names)


def spelled_as_in(model: "BlockModel", log: "EventLog") -> "EventLog":
    """A file's "7" becomes a model's number 7."""
    from latchhmm.estimators.hmms.log_columns import spelled

    return replace(log, coded=spelled(log.coded, model.input_symbols))


def run(args: argparse.Namespace) -> None:
    if bool(args.data) != (args.id is not None):
        raise InputError("one case's story needs both DATA and --id CASE; the rules need neither")
    if (args.dialect or args.table is not None) and args.format != "sql":
        raise InputError("--dialect and --table are for --format sql")

    from latchhmm import model_file
    from latchhmm.estimators.hmms.states import states_of
    from latchhmm.forecast.explain.editable import rules_text
    from latchhmm.forecast.explain.explainer import Explainer
    from latchhmm.forecast.explain.pictures.diagram import diagram_of
    from latchhmm.forecast.explain.rules import Rules
    from latchhmm.hmm.regression import has_regressions

    saved, names = model_file.read(args.model), load_names(args)
    if saved.is_detector:
        from latchhmm.cli import discover_model

        return discover_model.explain(args, saved)
    if saved.has_steps and args.format == "rules":
        raise InputError("--format rules is for a model with one answer for each case")
    if has_regressions(saved.model) or (not args.data and states_of(saved.model, None, None)):
        from latchhmm.cli import steps

        return steps.explain(args, names)
    if args.data and args.format not in ("text", "json"):
        verb = "writes" if args.format in ("sql", "rules") else "draws"
        raise InputError(f"--format {args.format} {verb} the model: leave out DATA and --id")
    reading = _with_flags(saved.reading, args) if args.format == "sql" else saved.reading
    explainer = Explainer(saved.model, saved.evidence, names, reading)
    if args.format not in ("text", "json"):
        if args.format == "sql":
            table = "events" if args.table is None else args.table
            code = Rules(explainer).to_sql(
                args.dialect or "duckdb", table, as_of=data_options(args).as_of
            )
        elif args.format == "rules":
            code = rules_text(explainer)
        else:
            code = getattr(diagram_of(explainer), args.format)
        sys.stdout.buffer.write(code.encode())  # These formats are UTF-8, whatever the locale.
        return
    result = _story(args, explainer, saved.reading) if args.data else Rules(explainer)
    if args.format == "json":
        show(json.dumps(result.to_json(), indent=2))
    else:
        show(result.text(None) if args.all else result.text())


def _with_flags(reading: dict[str, Any] | None, args: argparse.Namespace) -> dict[str, Any]:
    """The table's columns may have other names than the training data's."""
    from latchhmm.reading.schema import LogSchema

    return data_options(args).over(LogSchema.from_json(reading or {})).to_json()


def _story(args: argparse.Namespace, explainer: "Explainer", reading: Any) -> "Story":
    from difflib import get_close_matches

    from latchhmm.forecast.explain.story import tell_case
    from latchhmm.forecast.scoring import unseen_warning
    from latchhmm.words import listed, quoted

    log = load_log(args, reading, labels="unused")
    if args.id not in log.cases:
        near = get_close_matches(args.id, log.cases[:20_000], 3) or log.cases[:3]
        raise InputError(f"the log has no case {quoted(args.id)}. Its cases include {listed(near)}")
    log = spelled_as_in(explainer.model, log.take([log.cases.index(args.id)]))
    if message := unseen_warning(explainer.model, list(dict.fromkeys(next(iter(log.coded))))):
        warnings.warn(message, LatchWarning, stacklevel=1)
    return tell_case(explainer, log, 0)
