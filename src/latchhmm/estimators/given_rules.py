"""The setting `rules` of the classifier and the regressor."""

from typing import Any, Self

from latchhmm.estimators.supervised import Supervised


class WithGivenRules(Supervised):
    """scikit-learn keeps a setting in the attribute of its name, but `rules` is the method that
    gives the fitted ones. So that setting is kept in `_given_rules`."""

    _given_rules: Any

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params = super().get_params(deep)
        if "rules" in params:
            params["rules"] = self._given_rules
        return params

    def set_params(self, **params: Any) -> Self:
        self._given_rules = params.pop("rules", self._given_rules)
        return super().set_params(**params)
