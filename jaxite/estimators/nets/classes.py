"""Three or more classes, laid out as the core's multinomial family takes them, and back."""

from typing import Any, NamedTuple

import jax
import numpy as np

from jaxite.core.linear.standardize import standardize
from jaxite.errors import InputError
from jaxite.inputs.matrix import MOST_VALUES

_standardize = jax.jit(standardize)


class ByClass(NamedTuple):
    """Each class has the centred features, then a column for its intercept."""

    n_classes: int
    means: np.ndarray
    scale: np.ndarray
    free: np.ndarray
    """Marks a class's unpenalised columns, which the first lacks as only differences count."""

    @staticmethod
    def of(
        arguments: dict[str, Any], count: int, unpenalized: Any, scaled: bool = True
    ) -> tuple[ByClass, dict[str, Any]]:
        """Also return `X`, `y` and any weights, counts and folds, with a row for each class."""
        X, y = arguments["X"], arguments["y"]
        if count**2 * X.size > MOST_VALUES:
            raise InputError(
                f"A fit to {count} classes holds {count**2} times the values of X, which is past "
                f"the limit of {MOST_VALUES:,}. Leave out the features that hardly vary."
            )
        values, means, scale = map(np.asarray, _standardize(X, arguments["weights"]))
        if not scaled:
            values, scale = (X - means) * (scale != 0), np.ones_like(scale)
        free = np.isin(np.arange(len(means) + 1), [*unpenalized, len(means)])
        stacked = np.kron(np.eye(count), np.column_stack([values, np.ones(len(X))]))
        stacked[:, np.flatnonzero(free)] = 0
        by_row = {name: arguments[name] for name in {"weights", "counts", "folds"} & {*arguments}}
        by_row = {name: np.tile(each, count) for name, each in by_row.items()}
        y = np.tile(np.eye(count)[y.astype(int)], (count, 1))
        return ByClass(count, means, scale, free), dict(X=stacked, y=y, **by_row)

    def spread(self, values: np.ndarray, fill: float) -> np.ndarray:
        """Give each class these values of the features, and `fill` for its intercept."""
        return np.tile(np.append(values, np.array(fill, values.dtype)), self.n_classes)

    def gather(self, coef: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return coefficients by class and feature, and intercepts; unpenalised ones add to 0."""
        coef = coef.reshape(*coef.shape[:-1], self.n_classes, -1)
        coef = coef - self.free * coef.mean(axis=-2, keepdims=True)
        slopes = coef[..., :-1] * self.scale
        intercept = coef[..., -1] - slopes @ self.means
        return slopes, intercept - intercept.mean(axis=-1, keepdims=True)
