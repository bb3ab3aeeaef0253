"""How often alarms are false, and how surely and soon a fault raises one."""

import pandas as pd

_DAY = 86_400


def alarm_rates(answers: pd.DataFrame, healthy: str | None) -> dict[str, float | None]:
    """`answers` has `actual` and `alarm`, and perhaps each row's `seconds` and `machine`."""
    if healthy is None:
        return {}
    well, alarm = answers["actual"] == healthy, answers["alarm"]
    rates = {"false_alarm_rate": alarm[well].mean(), "detection_rate": alarm[~well].mean()}
    if "seconds" in answers:
        rows = answers.assign(well=well).sort_values(["machine", "seconds"], kind="stable")
        spell = (rows[["machine", "actual"]] != rows[["machine", "actual"]].shift()).any(axis=1).cumsum()
        seconds, rings = (
            rows["seconds"].groupby(spell),
            rows["alarm"] & ~rows["alarm"].groupby(spell).shift(fill_value=False),
        )
        days = rows["well"].sum() * seconds.diff().median() / _DAY
        rates["false_alarms_per_day"] = (rings & rows["well"]).sum() / days if days > 0 else None
        delays = (rows["seconds"] - seconds.transform("min"))[rows["alarm"] & ~rows["well"]]
        rates["detection_delay_seconds"] = delays.groupby(spell).min().median()
    return {name: None if pd.isna(value) else float(value) for name, value in rates.items()}
