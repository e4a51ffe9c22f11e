"""How well the scores tell anomalies from normal cases, where a log says which are which."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

_NORMAL = ("normal", "ok", "benign", "good", "success", "regular", "false", "no", "0", "-")


def normal_label(labels: Sequence[Any]) -> Any:
    """The one that says so, or else the commonest. Any other marks an anomaly."""
    counts = Counter(labels)
    named = [label for word in _NORMAL for label in counts if str(label).lower() == word]
    return named[0] if named else counts.most_common(1)[0][0]


def detection_figures(
    scores: np.ndarray, is_anomaly: np.ndarray, threshold: float
) -> dict[str, float | None]:
    """None for a figure that needs a kind of case that the log lacks."""

    def share(part: float, whole: float) -> float | None:
        return float(part / whole) if whole else None

    is_flagged = scores >= threshold
    n_found, n_anomalies = np.sum(is_flagged & is_anomaly), int(is_anomaly.sum())
    n_flagged, n_normal = is_flagged.sum(), len(scores) - n_anomalies
    # Equal scores cannot be told apart, so they count together, the highest first.
    levels, level_of = np.unique(-scores, return_inverse=True)
    anomalies, cases = np.bincount(level_of, is_anomaly), np.bincount(level_of)
    above = np.cumsum(anomalies)
    f1 = 2 * above / (np.cumsum(cases) + n_anomalies)
    n_ordered_pairs = float((cases - anomalies) @ (above - anomalies / 2))
    return {
        "anomalies": n_anomalies,
        "precision": share(n_found, n_flagged),
        "recall": share(n_found, n_anomalies),
        "f1": share(2 * n_found, n_flagged + n_anomalies) if n_anomalies else None,
        "false_alarms": share(n_flagged - n_found, n_normal),
        "best_f1": float(f1.max()) if n_anomalies else None,
        "best_threshold": float(-levels[f1.argmax()]) if n_anomalies else None,
        "auc": share(n_ordered_pairs, n_anomalies * n_normal),
    }
