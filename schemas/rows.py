"""The pandera schemas for labelled rows, built from stored facts.

Rows here are typed: numbers are floats, and a gap, in text too, is NaN.
"""

import numpy as np
import pandas as pd
import pandera.pandas as pandera

from regrow.categories import codes_of
from regrow.digits import digits_of, precision_of
from regrow.schemas.facts import Columns, NumberInput, TextInput
from regrow.schemas.settings import Recipe

# The names of the checks that only earn a note: the next fault may well break them.
KNOWN_VALUE, IN_RANGE, AS_PRECISE = "known value", "in range", "as precise"
_RANGES_AWAY = 10
_ROWS_THAT_SHOW_PRECISION, _FEWEST_VALUES_TO_BE_COARSER = 1000, 20


def row_schema(
    cells: pd.DataFrame, columns: Columns, recipe: Recipe, largest: float
) -> pandera.DataFrameSchema:
    """What a row must meet to be learned from. The target, time and group are never filled."""
    finite = pandera.Check(lambda values: ~(np.abs(values) > largest), name="finite", ignore_na=False)
    fillable = columns.names if recipe.missing == "fill" else []
    return pandera.DataFrameSchema(
        {
            name: pandera.Column(float, finite, nullable=name in fillable)
            if cells[name].dtype == float
            else pandera.Column(nullable=name in fillable)
            for name in cells
            if name not in columns.optional
        }
    )


def familiar_schema(numbers: list[NumberInput], texts: list[TextInput]) -> pandera.DataFrameSchema:
    """What the training rows met: their sets of values, their ranges and their precision."""
    checks = {each.name: pandera.Column(float, _number_checks(each), nullable=True) for each in numbers}
    checks |= {each.name: pandera.Column(checks=_known_category(each), nullable=True) for each in texts}
    return pandera.DataFrameSchema(checks)


def failing_cells(schema: pandera.DataFrameSchema, rows: pd.DataFrame) -> pd.DataFrame:
    """One line for each failure: its `column`, its `check`, and for a cell its `row` and `value`."""
    names = {"column": "column", "check": "check", "index": "row", "failure_case": "value"}
    try:
        schema.validate(rows, lazy=True, inplace=True)
    except pandera.errors.SchemaErrors as errors:
        return errors.failure_cases[list(names)].rename(columns=names)
    return pd.DataFrame(columns=list(names.values()))


def _known_category(text: TextInput) -> pandera.Check:
    return pandera.Check(
        lambda cells: pd.Series(codes_of(cells, text.categories) >= 0, cells.index), name=KNOWN_VALUE
    )


def _number_checks(number: NumberInput) -> list[pandera.Check]:
    if number.values:
        return [pandera.Check.isin(number.values, error=KNOWN_VALUE)]
    reach = _RANGES_AWAY * (number.high - number.low)

    def as_precise(cells: pd.Series) -> bool:
        """A few rows may all happen to be round. Some instruments keep digits, not decimal places."""
        values = cells.to_numpy()[:_ROWS_THAT_SHOW_PRECISION]
        found, known = precision_of(values), number.precision
        finer = known is not None and (found is None or found > known)
        telling = finer or len(np.unique(values)) >= _FEWEST_VALUES_TO_BE_COARSER
        return found == known or not telling or digits_of(values) == number.digits

    in_range = pandera.Check.between(number.low - reach, number.high + reach, error=IN_RANGE)
    return [in_range, pandera.Check(as_precise, name=AS_PRECISE)]
