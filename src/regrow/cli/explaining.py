"""`regrow explain`: a forest's workings in the user's own column names and values."""

from pathlib import Path
from typing import Any

import numpy as np

from regrow.cli.display import say, show_table
from regrow.errors import InputError
from regrow.feeding import Chunk
from regrow.forests.explain import Among, Range, Rule, row_reasons, tree_rules
from regrow.prediction import Predictor
from regrow.schemas.facts import NumberInput, TextInput
from regrow.schemas.manifest import Manifest
from regrow.stages.base import origin
from regrow.stages.bins import Bins, Steps
from regrow.stages.chain import Chain
from regrow.wording import counted, shortened

_MOST_IMPORTANCES = 15
_MOST_REASONS = 8


def show_forest(
    forest: Any, chain: Chain, manifest: Manifest, tree: int, depth: int, usual: np.ndarray | None
) -> None:
    """`usual` is a sample of features, from which rules that are cut short take their outcome."""
    if len(manifest.labels) == 1:
        say(f"Version {manifest.version} is a monitor, with no rules. Give a FILE to explain a row.")
        return
    if tree > manifest.trees:
        raise InputError(f"The forest has only {manifest.trees} trees. Lower --tree.")
    shares = chain.by_input(forest.feature_importances_).nlargest(_MOST_IMPORTANCES)
    say(f"What version {manifest.version} relies on", "bold")
    show_table(["column", "share"], ((name, f"{share:.1%}") for name, share in shares.items()))
    say(f"\nTree {tree} of {manifest.trees}, to depth {depth}\n", "bold")
    for rule in tree_rules(forest, tree - 1, depth, usual):
        conditions = [text for each in rule.conditions if (text := _condition(each, chain))]
        say(f"if {' and '.join(conditions) or 'anything'}\n    then {_outcome(rule, manifest)}")
    if getattr(forest, "split_", None) in ("oblique", "soft"):
        say("\nA rule ends where the tree splits on a combination of columns. Give a FILE to explain a row.")


def show_row(
    forest: Any, chain: Chain, predictor: Predictor, path: Path, number: int, usual: np.ndarray | None
) -> None:
    manifest, row = predictor.manifest, _row(predictor, path, number)
    answer = predictor.answer(row).iloc[0]
    if manifest.labels:
        doubt = (
            " It is unlike the training rows, so the answer is flagged unknown." if answer["unknown"] else ""
        )
        say(
            f"Row {number}: {answer['prediction']!r}, with {answer['confidence']:.0%} confidence.{doubt}",
            "bold",
        )
    else:
        say(
            f"Row {number}: {answer['prediction']:.6g} ({answer['lower']:.6g} to {answer['upper']:.6g}).",
            "bold",
        )
    if answer.get("faulty_sensors"):
        say(f"Faulty: {answer['faulty_sensors']}.")
    if answer["repairs"]:
        say(f"Repairs: {answer['repairs']}")
    if answer.get("off_readings"):
        say(f"Unlike healthy running: {answer['off_readings']}.")
    if len(manifest.labels) == 1 or any(row.flaws):
        return
    reasons, form = (
        row_reasons(forest, chain.transform(row.sent), usual),
        "{:+.1%}" if manifest.labels else "{:+.4g}",
    )
    weights = np.zeros(len(chain.features))
    weights[[each.column for each in reasons]] = [each.weight for each in reasons]
    totals = chain.by_input(weights).sort_values(ascending=False, key=None if manifest.labels else abs)
    places = {chain.sources[each.column]: _condition(each.condition, chain) for each in reversed(reasons)}
    show_table(
        ["column", "value", "weight", "where the trees place it"],
        (
            (name, row.inputs[name].iloc[0], form.format(weight), places.get(name, ""))
            for name, weight in totals[totals != 0][:_MOST_REASONS].items()
        ),
    )
    say("\nA weight is what the column adds to this answer, compared with a usual row.")


def _row(predictor: Predictor, path: Path, number: int) -> Chunk:
    passed = 0
    for chunk in predictor.read(path):
        if number <= passed + len(chunk.raw):
            return chunk.at(np.array([number - passed - 1]))
        passed += len(chunk.raw)
    raise InputError(f"{path} has only {counted(passed, 'row')}. Lower --row.")


def _outcome(rule: Rule, manifest: Manifest) -> str:
    if rule.outcome:
        return f"{manifest.labels[rule.outcome.label]} ({rule.outcome.share:.0%})"
    return (
        "further splits decide"
        if manifest.labels
        else f"a model of {manifest.settings.target} for these rows"
    )


def _condition(condition: Range | Among, chain: Chain) -> str:
    name, detail = origin(chain.features[condition.column])
    inputs: list[NumberInput | TextInput] = [*chain.inputs.numeric_inputs, *chain.inputs.text_inputs]
    column = next((each for each in inputs if each.name == name), None)
    if column is None or (detail and isinstance(column, NumberInput)):
        return _derived(chain.describe(chain.features[condition.column]), column, condition)

    def holds(values: Any) -> np.ndarray:
        if isinstance(condition, Among):
            return np.isin(np.array(values, np.float32), np.array(list(condition.codes), np.float32))
        return (condition.low < np.array(values)) & (np.array(values) <= condition.high)

    if isinstance(column, NumberInput):
        bins = chain.stages.get("bins")
        if isinstance(bins, Bins) and (steps := bins.steps.get(name)):
            return _binned_condition(column, steps, holds(steps.levels))
        if isinstance(condition, Among):
            return f"{column.name} is {shortened((f'{code:g}' for code in sorted(condition.codes)), 6, 'or')}"
        return _range(column, condition.low, condition.high)
    if detail:
        return "" if holds([0, 1]).all() else f"{name} is {'' if holds(1) else 'not '}{detail}"
    return _membership(column, np.array(column.categories, object), holds(range(len(column.categories))))


def _derived(words: str, column: NumberInput | TextInput | None, condition: Range | Among) -> str:
    if isinstance(condition, Among):
        return f"{words} is {shortened((f'{code:g}' for code in sorted(condition.codes)), 6, 'or')}"
    plain = NumberInput(name="", low=0, high=1, precision=None, digits=0, values=None)
    scale = column if isinstance(column, NumberInput) else plain
    return _range(scale.model_copy(update={"name": f"({words})"}), condition.low, condition.high)


def _membership(column: NumberInput | TextInput, values: np.ndarray, inside: np.ndarray) -> str:
    if inside.all() or not inside.any():
        return ""
    if inside.sum() > max((~inside).sum(), 2):
        return f"{column.name} is not {shortened(values[~inside], 6, 'or')}"
    return f"{column.name} is {shortened(values[inside], 6, 'or')}"


def _binned_condition(column: NumberInput, steps: Steps, steps_inside: np.ndarray) -> str:
    if steps.nearest:
        return _membership(column, np.array([f"{value:g}" for value in steps.levels]), steps_inside)
    # Bins: give the user's edges, not the trees' thresholds between them.
    edges = np.r_[-np.inf, steps.edges, np.inf]
    runs = np.flatnonzero(np.diff(np.r_[False, steps_inside, False])).reshape(-1, 2)
    ranges = [_range(column, edges[first], edges[last]) for first, last in runs]
    return f"({' or '.join(ranges)})" if len(ranges) > 1 else "".join(ranges)


def _range(column: NumberInput, low: float, high: float) -> str:
    spread = column.high - column.low or 1
    digits = 4 + max(int(np.log10(max(abs(column.high), abs(column.low), spread) / spread)), 0)
    lower, upper = (
        np.format_float_positional(end, digits, fractional=False, trim="-") for end in (low, high)
    )
    if np.isinf(low):
        return "" if np.isinf(high) else f"{column.name} <= {upper}"
    return f"{column.name} > {lower}" if np.isinf(high) else f"{lower} < {column.name} <= {upper}"
