from inspect import signature

from latchhmm import read_events
from latchhmm.flags import FLAGS


def test_each_reading_flag_is_a_keyword_and_the_reverse():
    assert signature(read_events).parameters.keys() - {"source", "like"} == FLAGS.keys()
