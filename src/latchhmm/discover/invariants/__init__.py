"""What nearly always holds in a case: a class for each kind, as model files store them."""

from latchhmm.discover.invariants.counts import AtLeast, AtMost, Balance, NothingNew
from latchhmm.discover.invariants.order import (
    Followed,
    NotAfter,
    NotFirst,
    NotLast,
    NotNext,
    Preceded,
)
from latchhmm.discover.invariants.values import InRange, SameId, Takes, UsualCategory

AnyInvariant = (
    NothingNew
    | AtMost
    | AtLeast
    | Balance
    | Preceded
    | Followed
    | NotAfter
    | NotNext
    | NotFirst
    | NotLast
    | Takes
    | InRange
    | UsualCategory
    | SameId
)
