"""From a masked line to its template, which is the line less whatever else varies.

Masking sees one line. Here the whole log shows which further words are values, such as names.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache

from latchhmm.errors import InputError
from latchhmm.reading import limits
from latchhmm.reading.decoding.masking import CODE_NAME, METHOD, MOST_WORDS, WILDCARD, collapsed

# Different words in one place:
_FEWEST_VALUES = 5
_MANY_VALUES = 30
_SURELY_VALUES = 500

_RARE = 3  # lines for each word
_MOST_CODES = 20  # different ones in one place
_MOST_FOR_A_KEY = 100  # different words after one `key=`
_MOST_ROUTES = 200
# A word such as these is never merged away, since it is what the reader is looking for.
_TELLING = re.compile(
    r"err|fail|fatal|warn|info|debug|trace|notice|crit|severe|alert|panic|exception|denied|"
    r"refused|reject|accept|success|succeed|time-?d?out|start|stop|abort|cancel|complete",
    re.IGNORECASE,
)
_EVENT_KEY = re.compile(r"(?i:event|action|op|operation|cmd|command|msg|message|type|step|method)$")
_PAIR = re.compile(
    r"(?<![\w/.-])([\w.-]+)(=\"?|\": ?\"?|:? ?(?=<\*>)|(?::| |: )(?=[A-Z-]*\d))(<\*>|[\w.-]+)"
)
_ROUTE = re.compile(rf"(?<!\w)({METHOD} )(/\S*)")

Words = tuple[str, ...]
Kind = tuple[str, bool]  # a key, and whether its value has a digit


def learn_templates(lines: Mapping[str, int], keep: Sequence[str] = ()) -> tuple[str, ...]:
    """Merge masked lines, each given with its count, that differ only in values."""
    varying = _varying_keys(lines)
    routes = _common_routes(lines)
    counts = Counter[Words]()
    for line, count in lines.items():
        counts[tuple(_generalised(line, varying.__contains__, routes, keep).split(" "))] += count
    if len(counts) > limits.SYMBOLS:
        raise InputError(
            f"the text, with its numbers masked, has {len(counts):,} different lines, and the "
            f"limit is {limits.SYMBOLS:,}. Cut it down to the part that says what happened"
        )
    n_lines = counts.total()
    free = lru_cache(None)(lambda words: _free_places(words, keep))
    for position in [*range(MOST_WORDS)] * 2:
        groups = defaultdict(list)
        for words in counts:
            if position in free(words):
                groups[(*words[:position], WILDCARD, *words[position + 1 :])].append(words)
        for merged, group in groups.items():
            if len(group) > 1 and _are_values({w[position]: counts[w] for w in group}, n_lines):
                counts[merged] = sum(counts.pop(words) for words in group)
    return tuple(sorted(" ".join(words) for words in counts))


def _varying_keys(lines: Mapping[str, int]) -> set[Kind]:
    """The keys, as in `size=200`, whose values are too many to say what happened."""
    values: dict[Kind, Counter[str]] = defaultdict(Counter)
    for line, count in lines.items():
        for key, _, value in _PAIR.findall(line):
            values[key, value == WILDCARD or _has_digit(value)][value] += count

    def varies(key: str, is_number: bool, found: Counter[str]) -> bool:
        if not is_number:
            is_rare = len(found) >= _MANY_VALUES and found.total() <= _RARE * len(found)
            return (is_rare or len(found) > _MOST_FOR_A_KEY) and not _EVENT_KEY.match(key)
        is_code = re.search(f"{CODE_NAME}$", key) or (len(found) > 1 and WILDCARD not in found)
        return len(found) > _MOST_CODES or not is_code

    return {kind for kind, found in values.items() if varies(*kind, found)}


def _common_routes(lines: Mapping[str, int]) -> set[str]:
    counts = Counter[str]()
    for line, count in lines.items():
        counts.update({route: count for _, route in _ROUTE.findall(line)})
    least = _RARE if len(counts) >= _MANY_VALUES else 0
    return {route for route, count in counts.most_common(_MOST_ROUTES) if count > least}


def _generalised(
    line: str, varies: Callable[[Kind], bool], routes: set[str], keep: Sequence[str]
) -> str:
    """With the values of varying keys, and all but the given routes, masked."""

    def value(match: re.Match[str]) -> str:
        stays = not varies((match[1], _has_digit(match[3]))) or _TELLING.search(match[3])
        return match[0] if stays or _is_kept(match, keep) else match[1] + match[2] + WILDCARD

    def route(match: re.Match[str]) -> str:
        return match[0] if match[2] in routes or _is_kept(match, keep) else match[1] + WILDCARD

    return collapsed(_ROUTE.sub(route, _PAIR.sub(value, line)))


def _is_kept(part: re.Match[str], keep: Sequence[str]) -> bool:
    kept = (match.span() for text in keep for match in re.finditer(text, part.string))
    return any(max(start, part.start()) < min(end, part.end()) for start, end in kept)


def _has_digit(word: str) -> bool:
    return any(map(str.isdigit, word))


def _fixed_places(line: str, keep: Sequence[str]) -> set[int]:
    """The words that no wildcard may stand for."""
    words = enumerate(re.finditer("[^ ]+", line))
    return {i for i, word in words if _TELLING.search(word[0]) or (keep and _is_kept(word, keep))}


def _free_places(words: Words, keep: Sequence[str]) -> set[int]:
    """Those that may be values. The rest of the line must have three words to say what it is."""
    n_words = sum(w[:1].isalpha() for w in words)
    fixed = _fixed_places(" ".join(words), keep)
    return {i for i, w in enumerate(words) if i not in fixed and n_words - w[:1].isalpha() >= 3}


def _are_values(counts: dict[str, int], n_lines: int) -> bool:
    """Whether words with these counts are names or ids, and not what the lines are about.

    Merging `login` with `logout` would lose the answer, whereas leaving two users apart only
    spreads the evidence. So a few common words stay, and so do those of a log's main message.
    """
    size = len(counts)
    total = sum(counts.values())
    if any(map(_has_digit, counts)):
        return size > _MOST_CODES
    is_rare = size >= _FEWEST_VALUES and total <= _RARE * size
    return size >= _SURELY_VALUES or ((is_rare or size >= _MANY_VALUES) and 3 * total <= n_lines)


@lru_cache(maxsize=4)
def template_finder(
    templates: Iterable[str], masking: int | None, keep: Sequence[str] = ()
) -> Callable[[str], str]:
    """Maps a masked line to the most specific template that fits, or else to itself."""
    shapes: dict[int, dict[tuple[int, ...], dict[Words, str]]] = defaultdict(dict)
    for template in sorted(templates, key=lambda text: text.split(" ").count(WILDCARD)):
        words = template.split(" ")
        fixed = tuple(i for i, word in enumerate(words) if word != WILDCARD)
        shapes[len(words)].setdefault(fixed, {})[tuple(words[i] for i in fixed)] = template
    pairs = {(key, value) for text in templates for key, _, value in _PAIR.findall(text)}
    masked = {key for key, value in pairs if value == WILDCARD}
    spelt = {(k, _has_digit(v)) for k, v in pairs if v != WILDCARD and not _TELLING.search(v)}
    routes = {route for text in templates for _, route in _ROUTE.findall(text)}

    def fit(line: str) -> str | None:
        words = line.split(" ")
        telling = _fixed_places(line, keep)
        for fixed, known in shapes.get(len(words), {}).items():
            if telling.issubset(fixed) and (found := known.get(tuple(words[i] for i in fixed))):
                return found
        return None

    @lru_cache(maxsize=2**16)
    def find(line: str) -> str:
        if masking is not None:
            line = _generalised(line, lambda k: k[0] in masked and k not in spelt, routes, keep)
        return fit(line) or line

    return find
