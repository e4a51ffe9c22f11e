"""From the text of a log line to its template, which is the line less whatever varies.

Masking hides numbers, addresses and ids in each line on its own. Merging then looks at the
whole log, and hides words that vary too, such as the names of users.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import lru_cache

from latchhmm.reading.masking import MOST_WORDS, WILDCARD

_FEWEST_VALUES, _MANY_VALUES, _SURELY_VALUES = 5, 30, 500
_RARE = 3  # lines for each word

# A word such as these is never merged away, since it is what the reader is looking for.
_TELLING = re.compile(
    r"err|fail|fatal|warn|info|debug|trace|notice|crit|severe|alert|panic|exception|denied|"
    r"refused|reject|accept|success|succeed|time-?d?out|start|stop|abort|cancel|complete",
    re.IGNORECASE,
)


def learn_templates(lines: Collection[str]) -> tuple[str, ...]:
    """Merge masked lines that differ in one word only, where that word is a value.

    `lines` is every line, or a mapping from each to its count.
    """
    counts = Counter({tuple(line.split(" ")): n for line, n in Counter(lines).items()})
    n_lines = counts.total()
    for position in [*range(MOST_WORDS)] * 2:
        groups = defaultdict(list)
        for words in counts:
            if _may_vary(words, position):
                groups[(*words[:position], WILDCARD, *words[position + 1 :])].append(words)
        for merged, group in groups.items():
            if _are_values([counts[words] for words in group], n_lines):
                counts[merged] = sum(counts.pop(words) for words in group)
    return tuple(sorted(" ".join(words) for words in counts))


def _are_values(counts: list[int], n_lines: int) -> bool:
    """Whether words with these counts are names or ids, and not what the lines are about.

    Merging `login` with `logout` would lose the answer, whereas leaving two users apart only
    spreads the evidence. So a few common words stay, and so do those of a log's main message.
    """
    if len(counts) >= _SURELY_VALUES:
        return True
    is_rare = len(counts) >= _FEWEST_VALUES and sum(counts) <= _RARE * len(counts)
    return (is_rare or len(counts) >= _MANY_VALUES) and 3 * sum(counts) <= n_lines


def _may_vary(words: tuple[str, ...], position: int) -> bool:
    if position >= len(words) or _TELLING.search(words[position]):
        return False
    others = (word for i, word in enumerate(words) if i != position)
    return sum(word[:1].isalpha() for word in others) >= 3


@lru_cache(4)
def template_finder(templates: Iterable[str], masking: int | None) -> Callable[[str], str]:
    """Maps a masked line to the most specific template that fits, or else to itself."""
    shapes: dict[int, dict[tuple[int, ...], dict[tuple[str, ...], str]]] = defaultdict(dict)
    for template in sorted(templates, key=lambda text: text.split(" ").count(WILDCARD)):
        words = template.split(" ")
        fixed = tuple(i for i, word in enumerate(words) if word != WILDCARD)
        shapes[len(words)].setdefault(fixed, {})[tuple(words[i] for i in fixed)] = template

    def find(line: str) -> str:
        words = line.split(" ")
        telling = {i for i, word in enumerate(words) if _TELLING.search(word)}
        for fixed, known in shapes.get(len(words), {}).items():
            if telling.issubset(fixed) and (found := known.get(tuple(words[i] for i in fixed))):
                return found
        return line

    return find
