"""Unpenalised covariates that are categories, as indicators beside the other columns.

A category's first indicator takes its column's place and the others go last, so that whatever is
given by position still lines up.
"""

from typing import Any

import numpy as np
import pandas as pd

from jaxite.errors import InputError, examples
from jaxite.inputs import matrix
from jaxite.inputs.table import Table
from jaxite.study.reading.covariates import Covariate, inspect

ADVICE = "Correct those cells, or list a categorical covariate in unpenalized=."


def find_categories(X: Any, features: matrix.Features) -> list[Covariate]:
    if features.names is None:
        return []
    columns = (Table.of(X)[features.names[place]] for place in features.unpenalized)
    found = [inspect(column, False, ()) for column in columns]
    return [each for each in found if each.levels is not None]


def term_names(names: list[Any] | None, categories: list[Covariate]) -> list[Any] | None:
    first = {each.name: each.terms[0] for each in categories if each.terms}
    others = [term for each in categories for term in each.terms[1:]]
    return names and [first.get(name, name) for name in names] + others


def read_terms(X: Any, categories: list[Covariate]) -> np.ndarray:
    """Return a column for each term, with NaN where a value is missing."""
    if not categories:
        return matrix.read_matrix(X, gaps=True, advice=ADVICE)[0]
    coded = [each.name for each in categories]
    if (names := matrix.column_names(X)) is None:
        raise InputError(f"X must be a table, as the model has the categories {examples(coded)}.")
    index = pd.Index(names)
    numbers = read_terms(matrix.in_order(X, index[~index.isin(coded)]), [])
    values, others = np.zeros((len(numbers), len(names))), []
    values[:, ~index.isin(coded)] = numbers
    for each in categories:
        if indicators := each.encode(each.read(Table.of(X)[each.name])):
            values[:, names.index(each.name)] = indicators[0]
            others += indicators[1:]
    return np.column_stack([values, *others])
