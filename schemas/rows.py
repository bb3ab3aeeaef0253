"""The pandera schema for labelled rows, built from stored facts."""

import numpy as np
import pandas as pd
import pandera.pandas as pandera

from regrow.schemas.facts import Columns
from regrow.schemas.settings import Recipe


def row_schema(columns: Columns, recipe: Recipe, largest: float) -> pandera.DataFrameSchema:
    """For rows whose numbers are floats, and whose gaps, in text too, are NaN."""
    in_range = pandera.Check(lambda cells: ~(np.abs(cells) > largest), name="finite", ignore_na=False)

    def number(nullable: bool) -> pandera.Column:
        return pandera.Column(float, in_range, nullable=nullable)

    fill = recipe.missing == "fill"
    checks = {name: number(fill) for name in columns.numbers if name not in columns.optional}
    checks |= {name: pandera.Column(nullable=fill) for name in columns.texts if name not in columns.optional}
    checks[recipe.target] = number(False) if recipe.is_regression else pandera.Column()
    if recipe.time:
        checks[recipe.time] = number(False)
    if recipe.group:
        checks[recipe.group] = pandera.Column()
    return pandera.DataFrameSchema(checks)


def failing_cells(schema: pandera.DataFrameSchema, rows: pd.DataFrame) -> dict[str, np.ndarray]:
    """For each column with bad cells, the ids of their rows."""
    try:
        schema.validate(rows, lazy=True, inplace=True)
    except pandera.errors.SchemaErrors as errors:
        cases = errors.failure_cases.groupby("column", sort=False)["index"]
        return {name: np.unique(ids.to_numpy(np.int64)) for name, ids in cases}
    return {}
