"""BLAS rounds differently on each number of threads, and gains little on our sizes."""

from contextlib import AbstractContextManager
from functools import cache

from threadpoolctl import ThreadpoolController


def one_blas_thread() -> AbstractContextManager[object]:
    """So that a model depends on no core count."""
    return _libraries().limit(limits=1, user_api="blas")


@cache
def _libraries() -> ThreadpoolController:
    """Finding the loaded libraries is slow, so it is done once."""
    return ThreadpoolController()
