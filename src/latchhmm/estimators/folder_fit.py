"""Moved to `folder`."""

from latchhmm.estimators.folder import fit_folder

__all__ = ["fit_folder"]
