"""A page's first screen: was it published, can it drive an alarm, and what should I do now."""

import math
from typing import NamedTuple

import numpy as np

from regrow.report.charts import drawable
from regrow.report.story import Story
from regrow.report.words import USUAL_BUDGET, command_for
from regrow.wording import counted, listed

_MANY_QUARANTINED = 0.05
_UNITS = {"day": 86_400, "hour": 3600, "minute": 60, "second": 1}


class Reply(NamedTuple):
    tone: str  # "pass", "caution", "fail", or "" where there is nothing to judge
    short: str
    words: str = ""
    command: str = ""


class Step(NamedTuple):
    words: str
    command: str = ""


class Opening(NamedTuple):
    standing: Reply
    alarm: Reply
    quarantine: str
    steps: list[Step]


def opening(story: Story) -> Opening:
    alarm, (lost, received) = _alarm(story), story.lost
    quarantine, steps = "", steps_in(story.verdict.advice, story.verdict.command)
    if story.passed and lost > _MANY_QUARANTINED * received:
        quarantine = (
            f"{lost:,} of {counted(received, story.row)} ({lost / received:.0%}) are in quarantine, "
            "so it was neither trained nor scored on them."
        )
        steps.append(_quarantine_step(story))
    is_clean = all(gate.result == "pass" for gate in story.verdict.gates)
    if not (steps or is_clean):
        steps.append(Step("Look at the gates below that did not pass."))
    tone = "fail" if not story.passed else "caution" if steps or alarm.tone == "fail" else "pass"
    return Opening(Reply(tone, _headline(story), story.verdict.summary), alarm, quarantine, steps)


def steps_in(advice: str, command: str = "") -> list[Step]:
    """Advice may have a command of its own, on an indented line before its last.

    >>> [step.command for step in steps_in("Either:\\n    regrow status\\nOr:", "regrow diff")]
    ['regrow status', 'regrow diff']
    """
    words, found, rest = advice.partition("\n    regrow ")
    if not found:
        return [Step(advice, command)] if advice else []
    first, _, otherwise = rest.rpartition("\n")
    return [Step(words, f"regrow {first}"), Step(otherwise, command)]


def _headline(story: Story) -> str:
    if story.version:
        said = f"Version {story.version} {'would be' if story.dry_run else 'is'} published"
    elif story.verdict.waiting:
        said = "Not published yet: it needs your approval"
    else:
        said = f"Not published: {'a gate failed' if story.suspects is None else 'the file is in doubt'}"
    return f"Dry run. {said}" if story.dry_run else said


def _quarantine_step(story: Story) -> Step:
    if any(f"{column}: missing" in story.quarantined for column in story.inputs):
        return Step(
            "Mend the quarantined rows, and send them again. Or, if gaps are usual, fill them and retrain:",
            command_for(story.folder, "train", "--set", "missing=fill"),
        )
    return Step("See which rows are in quarantine, and why:", command_for(story.folder, "status"))


def _alarm(story: Story) -> Reply:
    if not story.passed:
        return _in_use(story)
    if not story.labels:
        return _intervals(story)
    if (rate := story.score.values.get("false_alarms")) is None:
        return Reply(
            "",
            "Not as it stands: no label is known to mean healthy.",
            "If one does, retrain with --normal and that label, which holds false alarms to a budget.",
        )
    low, high = story.score.intervals["false_alarms"]
    rows, budget = int((story.answers["actual"] == story.healthy).sum()), story.budget
    said = [
        f"Of {counted(rows, f'healthy {story.row}')}, {rate:.1%} ({low:.1%} to {high:.1%}) "
        f"{'raise an alarm' if budget else 'are called a fault'}.",
        _by_day(story, rate, high),
        "That holds for running like the training rows."
        if budget
        else f"Those marked `unknown`, about {100 * story.unknown_rate:g}% more, raise the alarm too.",
        _detection(story),
    ]
    words = " ".join(said)
    if budget and rate > budget:
        return Reply("fail", f"No: it is over its budget of {100 * budget:g}%.", words)
    if not budget and rate > USUAL_BUDGET:  # the verdict's own advice then offers one
        return Reply("fail", "No: too many false alarms.", words)
    if rows < 1 / (budget or USUAL_BUDGET) or story.healthy in story.one_group:
        return Reply("caution", "Unproven: it has seen too little healthy running.", words)
    if not budget:
        command = command_for(story.folder, "train", f"--normal={story.healthy}") if story.version else ""
        offer = " To hold false alarms to a budget:" * bool(command)
        return Reply("caution", "Perhaps, but no budget limits its false alarms.", words + offer, command)
    if missed := [label for label in story.not_learned if label != story.healthy]:
        return Reply("caution", f"Yes, but it has not learned {listed(missed, 3)}.", words)
    return Reply("pass", f"Yes, within its budget of {100 * budget:g}% false alarms.", words)


def _by_day(story: Story, rate: float, most: float | None = None) -> str:
    if story.signal:
        return "A recording gets the answer of most of its windows."
    pace = story.pace or _UNITS["minute"]
    unit = next((name for name, seconds in _UNITS.items() if pace >= seconds), "second")
    count, a_day = f"{pace / _UNITS[unit]:.3g}", _UNITS["day"] / pace
    every = unit if count == "1" else f"{count} {unit}s"
    lead = (
        f"At its pace of a row every {every}, that is" if story.pace else "At a row a minute, that would be"
    )
    bound = f", and perhaps up to {_about(most * a_day)}" if most else ""
    fewer = f" Fewer will ring, as an alarm needs {story.alarm_after} running." * (story.alarm_after > 1)
    return f"{lead} {_about(rate * a_day)} a day{bound}.{fewer}"


def _about(count: float) -> str:
    return f"{count:,.0f}" if count >= 10 else f"{count:.2g}"


def _detection(story: Story) -> str:
    faulty = story.answers.loc[story.answers["actual"] != story.healthy, "predicted"]
    if faulty.empty:
        return "It has met no fault, so how many it will catch is not known."
    return f"Of the fault {story.row}s, {(faulty != story.healthy).mean():.1%} are called a fault."


def _in_use(story: Story) -> Reply:
    if not (parent := story.changes.parent):
        return Reply("", "No: nothing is published.")
    short, rate = f"Nothing changes: version {parent.number} stays in use.", parent.score.get("false_alarms")
    if rate is None:
        return Reply("", short)
    return Reply(
        "", short, f"Its false alarms are {rate:.1%} of the healthy {story.row}s. {_by_day(story, rate)}"
    )


def _intervals(story: Story) -> Reply:
    short = "Only by a limit that you set: it predicts a quantity."
    ends = story.answers[["lower", "upper"]].to_numpy(float)
    widths = np.diff(ends[drawable(ends).all(axis=1)])
    if not len(widths) or math.isnan(covered := story.score.values.get("interval_coverage", math.nan)):
        return Reply("", short)
    return Reply(
        "",
        short,
        f"Each prediction has an interval that should hold {100 * story.coverage:g}% of actual values, and "
        f"{covered:.1%} do fall inside. A typical interval is {np.median(widths):.4g} wide. "
        f"An alarm on values outside it would ring for {1 - covered:.1%} of ordinary rows. "
        f"{_by_day(story, 1 - covered)}",
    )
