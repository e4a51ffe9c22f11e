"""The question that is asked of a log, and its moments.

period.py finds when the export was taken, and settling.py the horizon and the rest of what was
not given. cases.py and streams.py choose the moments, by clock.py, and futures.py their targets.
"""
