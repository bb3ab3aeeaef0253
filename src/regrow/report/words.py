"""A verdict in words: what happened, why, and the one command to run next."""

import json
import shlex
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from regrow.preprocessing.labels import healthy_label, is_healthy
from regrow.schemas.catalog import Batch
from regrow.schemas.dataset import Evidence
from regrow.schemas.manifest import Manifest
from regrow.schemas.settings import Settings, differences
from regrow.schemas.verdict import Cause, Score, Trade, Verdict
from regrow.wording import counted, listed, shortened

_MOST_LINES, _FEW_TREES = 6, 50
USUAL_BUDGET = 0.01
_RETRAIN = "the retrained model"


def command_for(folder: Path, *arguments: str) -> str:
    """Quoted, so that a file's name stays a name when this is pasted into a shell."""
    return shlex.join(["regrow", *arguments, "--model", str(folder)])


class Place(NamedTuple):
    """Where, and after what, a verdict is given."""

    folder: Path
    reports: Path  # the directory of its report
    current: Manifest | None
    dry_run: bool

    def did(self, done: str, do: str) -> str:
        return f"A dry run: it would {do}" if self.dry_run else done

    def command(self, *arguments: str) -> str:
        return command_for(self.folder, *arguments)

    @property
    def standing(self) -> str:
        return f"Version {self.current.version} stays published." if self.current else "Nothing is published."

    def worded(self, verdict: Verdict, summary: str, advice: str, command: str = "") -> Verdict:
        if command and self.dry_run:
            advice = f"After a real run: {advice}"
        report = str(self.reports / "report.html")
        return verdict.model_copy(
            update={"summary": summary, "advice": advice, "command": command, "report": report}
        )


def published(verdict: Verdict, manifest: Manifest, evidence: Evidence, place: Place) -> Verdict:
    before = place.current
    doubtful = [*manifest.not_learned, *manifest.unproven]
    new = [label for label in manifest.labels if before and label not in [*before.labels, *doubtful]]
    how = "an increment" if manifest.method == "increment" else "a full training"
    scores = [score_in_words(Score(rows=len(evidence), values=manifest.score, intervals=manifest.intervals))]
    if arrival := manifest.on_arrival:
        on_arrival = f"on arrival, {score_in_words(arrival)}"
        scores = (
            [on_arrival, f"over the folds, {scores[0]}"] if manifest.settings.time else [*scores, on_arrival]
        )
    said = [
        f"{place.did('Published', 'publish')} version {manifest.version} by {how}"
        + (f", which learned {listed(new)}" if new else "")
        + f": {'; '.join(scores)}."
    ]
    if (monitor := manifest.answering.monitor) and len(manifest.labels) == 1:
        said = [
            f"{place.did('Published', 'publish')} version {manifest.version}, a monitor of healthy running, "
            f"from {counted(len(evidence), 'row')} in {counted(len(monitor.modes), 'operating mode')}."
        ]
    healthy, budget = manifest.answering.healthy, manifest.answering.budget
    if (alarms := manifest.score.get("false_alarms")) is not None:
        within = (
            f", {'over' if alarms > budget else 'within'} the budget of {100 * budget:g}%" if budget else ""
        )
        if (
            budget
            and alarms <= budget
            and (count := (evidence.answers["actual"] == healthy).sum()) < 1 / budget
        ):
            within = f", but {counted(count, 'row')} cannot show that it keeps to {100 * budget:g}%"
        share = f"{alarms:.1%} of the {healthy!r} rows"
        said.append(f"It raises an alarm for {share}{within}." if budget else f"It calls {share} a fault.")
    if not budget and len(alike := [label for label in manifest.labels if is_healthy(label)]) > 1:
        said.append(
            f"Of {listed(alike)}, only the first raises no alarm; the setting `labels` can merge them."
        )
    if verdict.forgot:
        said.append("An increment forgot some of what the forest knew, so it was retrained in full.")
    if weak := [label for label in manifest.not_learned if label not in manifest.unproven]:
        said.append(f"It has not learned {listed(weak)}.")
    if manifest.unproven:
        said.append(f"{listed(manifest.unproven)} is unproven: there are too few rows to judge it.")
    if lone := evidence.one_group:
        group = repr(manifest.settings.group) if manifest.settings.group else "recording"
        whose = listed(lone) if any(lone) else "It"
        whose = "Each class" if len(lone) == len(manifest.labels) > 2 else whose
        others = "groups" if manifest.settings.group else "recordings"
        said.append(f"{whose} is unproven on other {others}, as one {group} has nearly all rows.")
    if manifest.overruled:
        lead = "Failed gates were set aside" if verdict.failures else "The reason given"
        said.append(f"{lead}: {manifest.overruled.rstrip('.')}.")
    advice = "Add rows of the classes not learned, or a sensor that tells them apart." if weak else ""
    advice = advice or (
        "More labelled rows will settle what is unproven." if manifest.unproven or lone else ""
    )
    if budget and (alarms or 0) > budget:
        more = ", or more trees," * (len(manifest.labels) > 1 and manifest.trees < _FEW_TREES)
        advice = (
            "Some stretch of the healthy rows is unlike the rest. The limits now allow for it, but new "
            f"running could ring as often as it would have. Healthy rows from more days{more} will settle "
            f"that. {advice}"
        ).strip()
    if len(manifest.labels) == 1 and not advice:
        advice = (
            "It knows no fault yet. When it has raised alarms, `regrow discover` groups them for labelling."
        )
    if healthy and not budget and (alarms or 0) > USUAL_BUDGET:
        advice = f"{advice} Before it drives an alarm, hold the false alarms to a budget:".strip()
        return place.worded(verdict, " ".join(said), advice, place.command("train", f"--normal={healthy}"))
    return place.worded(verdict, " ".join(said), advice)


def on_trial(rows: int, labels: list[str]) -> str:
    return counted(rows, "row") + (f" of {listed(labels, 4)}" if any(labels) else "") if rows else _RETRAIN


def waiting(verdict: Verdict, what: str, score: Score, place: Place) -> Verdict:
    summary = (
        f"{place.did('Holding', 'hold')} {what} for approval; the gates passed: {score_in_words(score)}."
    )
    command = place.command("promote", "--report", place.reports.name, "--reason", "why you approve it")
    return place.worded(verdict, f"{summary} {place.standing}", "Read the report. To publish it:", command)


def rejected(verdict: Verdict, what: str, settings: Settings, place: Place) -> Verdict:
    current, summary = (
        place.current,
        f"{place.did('Rejected', 'reject')} {what}: {why(verdict)}. {place.standing}",
    )
    command = place.command("promote", "--report", place.reports.name, "--reason", "why you accept it")
    changed = differences(current.settings, settings) if current else []
    if verdict.cause == Cause.BAD_EXPORT:
        advice = "This is a fault in regrow. Please report it; another device.profile may avoid it."
        command = place.command("train", "--set", "device.profile=compact")
    elif verdict.cause == Cause.OVER_BUDGET:
        advice = (
            "No smaller model will do, as the gates say. Raise the budget under [device] in regrow.toml, or "
            "leave out columns with --ignore. To publish the full model anyway:"
        )
    elif verdict.cause == Cause.UNSTEADY:
        advice = (
            "One stretch of the rows is unlike the rest, so the monitor would miss faults of that size. "
            "Check that all are healthy, or add more rows like that stretch. To publish anyway:"
        )
    elif verdict.cause == Cause.NO_BETTER_THAN_CHANCE:
        advice = (
            "The readings say too little of the target. Check that column, add rows, or start a new model "
            "folder with more sensors. To publish anyway:"
        )
    elif changed or what == _RETRAIN:
        suspect = (
            f"The setting {listed(changed)} has changed, and may be the cause."
            if changed
            else "Check the gates' settings."
        )
        advice = f"{suspect} To publish anyway:"
    elif verdict.cause == Cause.OVERLAP:
        advice = _overlap_advice(verdict.trades[0], current.labels if current else [], settings)
    else:
        advice = "Check the new rows' targets and units. The rows are held, not lost. To publish anyway:"
    return place.worded(verdict, summary, advice, command)


def doubted(
    verdict: Verdict, what: str, batch: Batch, suspects: pd.DataFrame, score: Score, place: Place
) -> Verdict:
    """For a file that its examination holds."""
    arrival = f" On arrival, {score_in_words(score)}." if score.rows else ""
    summary = f"{place.did('Held', 'hold')} {what}.{arrival} {place.standing}"
    numbers = suspects["line"].unique()
    lines = f"line{'s' * (len(numbers) > 1)} {shortened(map(str, numbers), _MOST_LINES)}"
    see = f"Look at {lines}; suspects.csv, beside the report, lists them."
    command = place.command("promote", str(batch.number), "--reason", "why they are right")
    take_in = f"take them in:\n    {command}\n"
    if verdict.cause == Cause.MANY_CORRECTIONS:
        advice = f"So many corrections need a person's word. {see} If they are right:"
    elif verdict.cause == Cause.MISSED_FAULT:
        advice = (
            f"This is a missed fault or a changed plant, and learning it would silence alarms. {see} "
            "If it is a fault, relabel the rows and send the file again. If the plant is healthy:"
        )
    elif verdict.cause == Cause.BROKEN_COLUMN:
        advice = (
            f"Check the sensor and the export. If the readings are true, {take_in}"
            "Otherwise drop them, and send a mended file:"
        )
        command = place.command("withdraw", str(batch.number))
    elif batch.path and not Path(batch.path).is_absolute():  # a query or a URL, whose secrets are not kept
        advice = f"{see} If they are wrong, mend them at their source and send them again. If they are right:"
    else:
        advice = f"{see} If they are right after all, {take_in}Otherwise mend them, and run:"
        command = place.command("update", batch.path or f"./{batch.source.name}")
    return place.worded(verdict, summary, advice, command)


def why(verdict: Verdict) -> str:
    """What failed, in a phrase."""
    if verdict.cause == Cause.OVERLAP:
        return "; ".join(f"{each.loser!r} is confused with {each.taker!r}" for each in verdict.trades[:4])
    said = []
    for cells in (gate.cells() for gate in verdict.failures[:4]):
        limit = f" against {cells['before']}" if cells["before"] else f"; {cells['detail']}"
        whose = f" for {cells['class']!r}" if cells["class"] else ""
        said.append(f"the {cells['gate']} gate failed{whose} ({cells['after']}{limit})")
    return "; ".join(said)


def score_in_words(score: Score) -> str:
    """
    >>> score_in_words(Score(rows=1200, values={"accuracy": 0.9}, intervals={"accuracy": (0.85, 0.93)}))
    'accuracy 90.0% (85.0% to 93.0%) on 1,200 rows'
    """
    name, title, form = (
        ("accuracy", "accuracy", ".1%") if "accuracy" in score.values else ("rmse", "RMSE", ".4g")
    )
    if not score.rows:
        return "no row could be scored"
    low, high = score.intervals[name]
    return (
        f"{title} {score.values[name]:{form}} ({low:{form}} to {high:{form}}) on {counted(score.rows, 'row')}"
    )


def _overlap_advice(trade: Trade, known: list[str], settings: Settings) -> str:
    """A fault must never be merged into the healthy label: that would silence it."""
    pair = trade.loser, trade.taker
    older, newer = sorted(pair, key=lambda label: known.index(label) if label in known else len(known))
    merge = " = ".join(json.dumps(label, ensure_ascii=False) for label in (newer, older))
    one_condition = (
        ""
        if any(map(is_healthy, pair)) or healthy_label(pair, settings.normal)
        else f" If the two are one condition, put labels = {{{merge}}} in regrow.toml."
    )
    series = " or, for a series, the setting `history`" * (settings.history == 1)
    return (
        f"The readings of the two overlap, so a full retrain does no better. Learning them would gain "
        f"{counted(trade.gained, 'row')} of {trade.taker!r} "
        f"and lose {counted(trade.lost, 'row')} of {trade.loser!r}. "
        f"Check the labels; if they are right, it takes another sensor{series} to tell them apart."
        f"{one_condition} The rows are held, not lost. To accept the trade:"
    )
