"""Fitting the classifier, which has a label for each case. `learning` is the way in."""
