"""`status` and `evaluate`, for people."""

from collections.abc import Mapping
from typing import Any

from regrow.cli.display import say, show_table
from regrow.wording import counted, listed

_LATEST = 10
_MOST_CLASSES_IN_A_MATRIX = 30
SCORES = {
    "accuracy": ("accuracy", ".2%"),
    "balanced_accuracy": ("balanced accuracy", ".2%"),
    "window_accuracy": ("accuracy by window", ".2%"),
    "false_alarms": ("healthy rows that raise an alarm", ".2%"),
    "rmse": ("RMSE", ".4g"),
    "mae": ("mean absolute error", ".4g"),
    "r2": ("R2", ".4f"),
    "interval_coverage": ("intervals cover", ".1%"),
}
_ALARMS = {
    "false_alarm_rate": "False alarms ring on {:.2%} of the healthy rows.",
    "false_alarms_per_day": "That is {:.3g} separate alarms a day.",
    "detection_rate": "The alarm rings on {:.1%} of the fault rows.",
    "detection_delay_seconds": "Its median delay after a fault begins is {:,.0f} s.",
}


def show_status(status: Mapping[str, Any]) -> None:
    if status["version"]:
        say(f"Version {status['version']} ({status['kind']}) is published.", "bold")
        say(f"Score:    {_scores(status['score'], status['intervals'])}")
        if arrival := status["on_arrival"]:
            say(f"Arrival:  {_scores(arrival, arrival['intervals'])}, on {arrival['rows']:,} later rows")
        if status["classes"]:
            say(f"Classes:  {listed(status['classes'], 30)}")
        if status["unproven"]:
            say(f"Unproven: {listed(status['unproven'], 30)}")
        say(f"Features: {listed(status['features'], 12) or 'those of the recordings'}")
        say(f"ONNX:     {status['onnx']}")
        say(f"Report:   {status['report']}")
    else:
        say("No version is published.", "bold")
    say(
        "Rows:     "
        + ", ".join(
            f"{count:,} {state.replace('_', ' ')}" for state, count in status["rows"].items() if count
        )
    )
    if unused := status["unused"]:
        titles = ["batch", "file", "state", "rows", "lines", "reason"]
        show_table(
            titles,
            ([(each | {"lines": _lines(each)})[name] for name in titles] for each in unused[-_LATEST:]),
        )
        say("`regrow status --out FILE` lists every quarantined or held row.")
    if status["inbox"]:
        show_table(["inbox file", "state"], status["inbox"].items())
    show_table(
        ["batch", "file", "rows", "received (UTC)"], (each.values() for each in status["batches"][-_LATEST:])
    )
    show_table(
        ["time (UTC)", "by", "history"],
        (
            (each["time"], each["user"], "\n".join(filter(None, [each["command"], each["text"]])))
            for each in status["history"][-_LATEST:]
        ),
    )
    if max(len(status["batches"]), len(status["history"])) > _LATEST:
        say(f"\nThese are the latest {_LATEST}; --json has them all.")


def show_scores(scores: Mapping[str, Any]) -> None:
    say(f"Version {scores['version']} on {counted(scores['rows'], 'row')}: {_scores(scores, {})}.", "bold")
    if scores["skipped"]:
        say(f"Skipped {counted(scores['skipped'], 'row')} that have no target, a gap or a flaw.")
    if "confusion" not in scores:
        return
    say(f"Flagged unknown: {scores['flagged_unknown']:.1%}.")
    if alarms := [
        words.format(scores[name]) for name, words in _ALARMS.items() if scores.get(name) is not None
    ]:
        say(" ".join(alarms))
    if scores["unlearned_classes"]:
        known = scores["accuracy_on_known_classes"]
        rest = "" if known is None else f" On the classes it has, accuracy is {known:.2%}."
        say(f"The model has no class {listed(scores['unlearned_classes'])}; those rows count as wrong.{rest}")
    _show_confusion(scores["confusion"], scores["recall"])


def _lines(rows: Mapping[str, Any]) -> str:
    return ", ".join(map(str, rows["lines"][:4])) + ", ..." * (rows["rows"] > 4)


def _scores(scores: Mapping[str, Any], intervals: Mapping[str, Any]) -> str:
    def in_words(name: str) -> str:
        title, form = SCORES[name]
        ends = " to ".join(f"{end:{form}}" for end in intervals.get(name, ()))
        return f"{title} {scores[name]:{form}}" + (ends and f" ({ends})")

    return ", ".join(in_words(name) for name in SCORES if name in scores) or "no rows"


def _show_confusion(confusion: Mapping[str, Mapping[str, int]], recall: Mapping[str, float]) -> None:
    labels = list(dict.fromkeys([*confusion, *(label for row in confusion.values() for label in row)]))
    if len(labels) > _MOST_CLASSES_IN_A_MATRIX:
        mistakes = {
            label: sorted(set(row) - {label}, key=row.__getitem__, reverse=True)
            for label, row in confusion.items()
        }
        show_table(
            ["actual", "recall", "mistaken for"],
            ((label, f"{recall[label]:.1%}", listed(mistakes[label], 3)) for label in confusion),
        )
        return
    numbered = sum(map(len, labels)) > 60  # long names as headings would not fit a terminal
    rows = (
        [
            f"{place:>2} {label}" if numbered else label,
            *(confusion.get(label, {}).get(other, ".") for other in labels),
            f"{recall[label]:.1%}" if label in recall else "",
        ]
        for place, label in enumerate(labels, 1)
    )
    headings = [str(place) for place in range(1, len(labels) + 1)] if numbered else labels
    show_table(["actual \\ predicted", *headings, "recall"], rows, numeric=True)
