"""Dependencies as a picture: each earlier event, joined to the choice that it decides."""

from collections.abc import Iterator, Sequence

from latchhmm.discover.dependencies import Dependency
from latchhmm.forecast.explain.pictures import dot
from latchhmm.forecast.explain.pictures.diagram import Diagram, digraph
from latchhmm.latches.language.names import Names
from latchhmm.words import percent


def picture_of(dependencies: Sequence[Dependency], names: Names) -> Diagram:
    """Those of parallel work are drawn only where there are no others."""
    shown = [one for one in dependencies if not one.is_parallel] or dependencies
    if not shown:
        return digraph([dot.node("none", ["No long-term dependency"], dot.PLAIN)], "LR")
    # Graphviz stacks them from the bottom.
    body = dict.fromkeys(line for one in reversed(shown) for line in _drawn(one, names))
    caption = "An arrow gives the share of the choice with the earlier event, and without."
    return digraph([*body, dot.caption(caption)], "LR")


def _drawn(one: Dependency, names: Names) -> Iterator[str]:
    earlier = "".join([*(f"e{code}" for code in one.earlier), *(f"s{code}" for code in one.since)])
    choice = f"c{one.at}_{one.next}"
    yield dot.node(earlier, [dot.quoted(one.condition(names))], dot.PLAIN, width=44)
    lines = [f"After {names.event(one.at)}", f"comes {names.event(one.next)}"]
    yield dot.node(choice, list(map(dot.quoted, lines)), dot.PLAIN, width=52)
    _, colour = dot.RAISES if one.share > one.otherwise else dot.LOWERS
    label = dot.label([f"{percent(one.share)}, else {percent(one.otherwise)}"])
    style = f'color="{colour}", fontcolor="{colour}", penwidth=1.5'
    yield f"{earlier} -> {choice} [label={label}, {style}];"
