"""Find a log's dependencies in time, its invariants and its unusual cases, with no labels."""

import argparse
import json
from functools import partial

from latchhmm.cli.data import add_data_options
from latchhmm.cli.explain import add_names_option, load_names
from latchhmm.cli.folders import add_data_argument, add_work_options, check_outputs
from latchhmm.cli.terminal import note, show
from latchhmm.flags import FLAGS
from latchhmm.words import counted, flag

_OF_A_QUESTION = {
    *("labels", "incidents", "outcome", "recurring", "slower_than", "output", "target"),
    *("remaining_time", "within", "lead", "at_step", "at_age", "at_event"),
}


def configure(parser: argparse.ArgumentParser) -> None:
    add_data_argument(parser)
    parser.add_argument("-o", dest="out", metavar="MODEL", help="also save the model")
    parser.add_argument("--report", metavar="FILE", help="also write the report, as HTML")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--all", action="store_true", help="leave nothing out of the lists")
    add_names_option(parser)
    add_work_options(parser)
    offered = [flag(name).removeprefix("--") for name in FLAGS if name not in _OF_A_QUESTION]
    add_data_options(parser, offered)
    parser.set_defaults(**{f"read_{name}": None for name in _OF_A_QUESTION})


def run(args: argparse.Namespace) -> None:
    check_outputs(args, [args.out, args.report], [args.names])

    from latchhmm import model_file
    from latchhmm.cli.discover_data import opened
    from latchhmm.discover.cases import Cases
    from latchhmm.discover.discoveries import Discoveries
    from latchhmm.discover.learning import learn
    from latchhmm.discover.survey import survey_of

    names = load_names(args)
    if not args.read_use:
        args.read_use_all = True
    with opened(args, None, "unused") as data:
        sample = data.sample()
        detector = learn(Cases.of(sample))
        survey = data.total("scoring", partial(survey_of, detector, names))
    if detector.learnt.n_cases < survey.n_cases:
        note(f"learnt from {counted(detector.learnt.n_cases, detector.noun)}, chosen at random")
    found = Discoveries(detector, names, survey)
    if args.out:
        model_file.write(args.out, detector.saved(sample.schema))
    show(json.dumps(found.to_json(args.all), indent=2) if args.json else found.text(args.all))
    if args.out:
        note(f"saved the model as {args.out}")
    if args.report:
        from latchhmm.report.discoveries import write_discoveries

        write_discoveries(args.report, found, sample)
        note(f"wrote the report to {args.report}")
