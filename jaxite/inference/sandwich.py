"""Weighted least squares with cluster-robust errors: CR2, and Satterthwaite's degrees of freedom.

Arrays may have leading axes, for many regressions at once.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from jaxite.inputs.arguments import check_between

NEGLIGIBLE = 1e-10
# Exact degrees of freedom are worked out for this many values at a time.
BATCH_VALUES = 2**22


class Estimates(NamedTuple):
    """NaN marks what the data cannot determine."""

    estimate: np.ndarray
    stderr: np.ndarray
    df: np.ndarray

    def bounds(self, level: float) -> tuple[np.ndarray, np.ndarray]:
        check_between("level", level, 0.01, 0.999999)
        half = stdtrit(self.df, (1 + level) / 2) * self.stderr
        return self.estimate - half, self.estimate + half

    def upper_tail(self) -> np.ndarray:
        """Return the one-sided p-value against a true value of zero or less."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return stdtr(self.df, -self.estimate / self.stderr)

    def single(self) -> Estimates:
        """Drop a first axis of one. Scores that do not vary say nothing of the error."""
        estimate, stderr, df = (part[0] for part in self)
        return Estimates(
            estimate, np.where(stderr > NEGLIGIBLE * abs(estimate), stderr, np.nan), df
        )

    def where(self, known: np.ndarray) -> Estimates:
        return self._make(np.where(known, part, np.nan) for part in self)

    def table(self, index: Any, level: float, largest: float = np.inf) -> pd.DataFrame:
        """`largest` is the size that no true value can exceed."""
        estimate, stderr, df = self
        p_value = 2 * self._replace(estimate=abs(estimate)).upper_tail()
        estimate, low, high = np.clip([estimate, *self.bounds(level)], -largest, largest)
        columns = dict(estimate=estimate, stderr=stderr, low=low, high=high, p_value=p_value, df=df)
        return pd.DataFrame({name: np.ravel(values) for name, values in columns.items()}, index)


def runs(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the order that sorts the labels, and where in it each label starts."""
    order = np.argsort(labels, kind="stable")
    return order, np.unique(labels[order], return_index=True)[1]


def comparable(member: np.ndarray, unit: np.ndarray, arm: np.ndarray) -> np.ndarray:
    """Say, by group and contrast, whether both arms have two units among the `member`s."""
    n_arms = arm.max() + 1
    order, starts = runs(unit * n_arms + arm)
    present = np.logical_or.reduceat(member[..., order, :], starts, axis=-2)
    enough = 1.0 * present.mT @ (arm[order[starts], None] == np.arange(n_arms)) >= 2
    return enough[..., 1:] & enough[..., :1]


def _inverse_root(values: np.ndarray) -> np.ndarray:
    return np.where(values > NEGLIGIBLE, 1 / np.sqrt(np.maximum(values, NEGLIGIBLE)), 0)


def _inflated(basis: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Multiply each cluster's rows by `(I - H)^(-1/2)`, for its block `H` of the hat matrix."""
    inflated, sizes = np.empty_like(basis), np.diff(starts, append=basis.shape[-2])
    for size in np.unique(sizes):
        rows = starts[sizes == size, None] + np.arange(size)
        part, tall = basis[..., rows, :], size > basis.shape[-1]
        gram = part.mT @ part if tall else part @ part.mT
        scalar = gram.shape[-1] == 1
        values, vectors = (gram[..., 0], np.ones_like(gram)) if scalar else np.linalg.eigh(gram)
        power = (vectors * _inverse_root(1 - values)[..., None, :]) @ vectors.mT
        inflated[..., rows, :] = part @ power if tall else power @ part
    return inflated


@dataclass(frozen=True)
class Regression:
    """Held in an orthonormal basis of the weighted columns, with rows sorted by cluster."""

    to_basis: np.ndarray
    undetermined: np.ndarray
    basis: np.ndarray
    inflated: np.ndarray | None
    variances: np.ndarray
    starts: np.ndarray
    coef: np.ndarray
    scores: np.ndarray

    @classmethod
    def of(
        cls,
        X: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray,
        cluster: np.ndarray,
        variances: np.ndarray,
        corrected: bool = True,
    ) -> Self:
        """Regress each column of `y`. Working `variances` affect only the degrees of freedom."""
        order, starts = runs(cluster)
        roots = np.sqrt(weights[..., order, None])
        X, y = X[..., order, :] * roots, np.where(roots > 0, y[..., order, :], 0) * roots
        norms = np.linalg.norm(X, axis=-2, keepdims=True)
        units = 1 / np.where(norms > 0, norms, 1)
        values, vectors = np.linalg.eigh((X * units).mT @ (X * units))
        vectors, lengths = vectors * units.mT, _inverse_root(values)[..., None, :]
        basis = X @ (vectors * lengths)
        coef = basis.mT @ y
        inflated = _inflated(basis, starts) if corrected else None
        residuals = y - basis @ coef
        products = (basis if inflated is None else inflated)[..., None, :] * residuals[..., None]
        return cls(
            to_basis=vectors * lengths,
            undetermined=vectors * (lengths == 0),
            basis=basis,
            inflated=inflated,
            variances=(variances * weights)[..., order, None],
            starts=starts,
            coef=coef,
            scores=np.add.reduceat(products, starts, axis=-3),
        )

    def estimates(self, contrasts: np.ndarray | None = None) -> Estimates:
        """Return these combinations of coefficients, or else each one, for each response."""
        contrasts = np.eye(self.basis.shape[-1]) if contrasts is None else contrasts
        directions = contrasts @ self.to_basis
        scores = np.moveaxis(self.scores, -2, -3)
        by_response = directions[..., None, :, :]
        variance = np.sum((by_response @ (scores.mT @ scores)) * by_response, axis=-1).mT
        undetermined = np.linalg.norm(contrasts @ self.undetermined, axis=-1)
        known = undetermined <= 1e-6 * np.linalg.norm(directions, axis=-1)
        step = max(1, BATCH_VALUES // (self.variances.size * self.basis.shape[-1]))
        parts = np.split(directions, range(step, directions.shape[-2], step), axis=-2)
        df = np.concatenate([self._df(part) for part in parts], axis=-1)
        df = np.where(known, df, np.nan)[..., None]
        estimate = np.where(known[..., None], directions @ self.coef, np.nan)
        stderr = np.where(np.isnan(df), np.nan, np.sqrt(np.maximum(variance, 0)))
        return Estimates(estimate, stderr, np.broadcast_to(df, estimate.shape))

    def _df(self, directions: np.ndarray) -> np.ndarray:
        """Match two moments of the variance's estimate; NaN where one cluster alone decides.

        That estimate is a quadratic form, whose matrix by cluster is `diag(own) + left right'`.
        """
        if self.inflated is None:
            return np.full(directions.shape[:-1], np.inf)
        rows = (directions @ self.inflated.mT)[..., None]
        basis, variances = self.basis[..., None, :, :], self.variances[..., None, :, :]

        def by_cluster(values: np.ndarray) -> np.ndarray:
            singletons = len(self.starts) == values.shape[-2]
            return values if singletons else np.add.reduceat(values, self.starts, axis=-2)

        plain, weighted = by_cluster(rows * basis), by_cluster(variances * rows * basis)
        own = by_cluster(variances * rows**2)[..., 0]
        plain = np.broadcast_to(plain, weighted.shape)
        left = np.concatenate([plain, weighted], axis=-1)
        working = basis.mT @ (variances * basis)
        right = np.concatenate([plain @ working - weighted, -plain], axis=-1)
        diagonal, small = np.sum(left * right, axis=-1), right.mT @ left
        squares = np.sum(own * (own + 2 * diagonal), axis=-1)
        squares = squares + np.sum(small * small.mT, axis=(-2, -1))
        # With equal variances, the trace is the direction's squared length unless part is lost.
        trace = np.sum(rows**2, axis=(-2, -1)) - np.sum(plain**2, axis=(-2, -1))
        intact = (trace > (1 - 1e-4) * np.sum(directions**2, axis=-1)) & (squares > 0)
        mean = np.sum(own + diagonal, axis=-1)
        return np.where(intact, mean**2 / np.where(intact, squares, 1), np.nan)
