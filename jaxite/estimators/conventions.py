"""scikit-learn's conventions, without the second that it takes to load unless they are used."""

from functools import cache
from typing import Any, Self


@cache
def _twin_class(cls: type) -> type:
    from sklearn.base import BaseEstimator

    return type(cls.__name__, (BaseEstimator,), {"__init__": cls.__init__})


class Estimator:
    """It works with `clone` and `check_is_fitted`, as a `BaseEstimator` does."""

    def _twin(self) -> Any:
        twin = object.__new__(_twin_class(type(self)))
        twin.__dict__ = self.__dict__
        return twin

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the settings by name; with `deep`, those of any learner among them too."""
        return self._twin().get_params(deep)

    def set_params(self, **params: Any) -> Self:
        """Change the settings named in `params`, and return this estimator."""
        self._twin().set_params(**params)
        return self

    def __repr__(self) -> str:
        return repr(self._twin())

    def __sklearn_tags__(self) -> Any:
        return self._twin().__sklearn_tags__()

    def _require_fit(self) -> None:
        if not hasattr(self, "schema_"):
            from sklearn.exceptions import NotFittedError

            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
