"""The question that is asked of a log, and its moments.

settling.py works out what was not given, from period.py, outcomes.py and horizon.py. cases.py and
streams.py choose the moments, by clock.py, and futures.py gives their targets.
"""
