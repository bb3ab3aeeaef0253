"""False alarms as Tennessee Eastman's faults arrive, failed sensors, and the calibration of confidence."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.histories import KEPT_APART, SETTLED_ON, History, history
from benchmarks.measure import arguments, show
from benchmarks.verdicts import Plant
from regrow.prediction import Predictor
from regrow.store.folder import ModelFolder
from regrow.tables.options import ReadOptions

_HARDLY_FAULTS = "fault(03|09|15)"
_FIRST = "normal|fault0[1246]"


def answers(plant: Plant, table: pd.DataFrame) -> pd.DataFrame:
    return pd.concat(Predictor(ModelFolder(plant.model), ReadOptions()).predict(Path(plant.saved(table))))


def figures(plant: Plant, test: pd.DataFrame) -> dict[str, float]:
    found = answers(plant, test)
    well, right = found["target"] == "normal", found["prediction"] == found["target"]
    return {
        "accuracy, 19 classes": 100 * right[~found["target"].str.match(_HARDLY_FAULTS)].mean(),
        "false alarms": 100 * found["alarm"][well].mean(),
        "detection": 100 * found["alarm"][~well].mean(),
    }


def budget(home: Path, known: History, orders: int) -> None:
    first, test = known.first, pd.concat([known.later, known.clean]).sort_index()
    budgeted, results = known._replace(options=known.options | {"normal": "normal"}), {}
    for name, options in (("no budget", known), ("budget", budgeted)):
        (home / name).mkdir()
        plant = Plant(home / name, options)
        for classes, rows in ((22, first), (19, first[~first["target"].str.match(_HARDLY_FAULTS)])):
            plant.start(rows)
            results[f"{classes} classes, {name}"] = figures(plant, test)
    fault = test[test["target"].str.match("fault04")]
    failed = {"missing": np.nan, "frozen": first["xmv10_reactor_cw_flow"].median()}
    flagged = {
        name: 100 * answers(plant, fault.assign(xmv10_reactor_cw_flow=value))["unknown"].mean()
        for name, value in failed.items()
    }
    later = first[~first["target"].str.match(_FIRST)]
    for order in range(orders):
        plant.start(first.drop(later.index))
        fates, worst = [], 0.0
        for label in np.random.default_rng(order).permutation(sorted(set(later["target"]))):
            fates.append(plant.send(later[later["target"] == label]))
            worst = max(worst, figures(plant, test[test["target"] == "normal"])["false alarms"])
        more = {"most false alarms": worst, "published": fates.count("published")}
        results[f"17 faults one by one, order {order}"] = figures(plant, test) | more
    show("Tennessee Eastman's test runs, %", pd.DataFrame(results).T)
    show(
        "Fault 4 with its cooling valve's reading lost: rows flagged, %",
        pd.Series(flagged).to_frame("unknown"),
    )


def calibration(home: Path, data: Path) -> None:
    """The expected calibration error, over ten bins of equal size."""
    errors = {}
    for name in [*SETTLED_ON, *KEPT_APART]:
        if not (known := history(data, name)).is_quantity:
            plant = Plant(home, known)
            plant.start(known.first)
            found = answers(plant, pd.concat([known.later, known.clean])).sort_values(
                "confidence", kind="stable"
            )
            gaps = ((found["prediction"] == found["target"].astype("str")) - found["confidence"]).to_numpy()
            error = sum(abs(each.sum()) for each in np.array_split(gaps, 10)) / len(gaps)
            errors[name] = {"error": 100 * error, "too modest by": 100 * gaps.mean()}
    table = pd.DataFrame(errors).T
    show("Calibration, in points", pd.concat([table, table.mean().to_frame("mean").T]))


def main() -> None:
    parser, parts = arguments(__doc__), ["budget", "calibration"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--orders", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        if "budget" in options.parts:
            budget(Path(home), history(options.data, "tennessee_eastman"), options.orders)
        if "calibration" in options.parts:
            calibration(Path(home), options.data)


if __name__ == "__main__":
    main()
