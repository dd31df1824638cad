"""Which files make up a day, where each lies on that day's clock, and the self-ratings that go with it."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path

import numpy as np
import pandas as pd
from natsort import natsorted

from vfml.datasets.cohort import Cohort, Recording
from vfml.datasets.tables import find_column, read_table, to_numbers
from vfml.errors import InputError
from vfml.features.base import Measured
from vfml.signals.ambulatory.windows import TIMING, TWIN, normalised

DAY_S = 24 * 3600
RATINGS = ("effort", "discomfort", "fatigue")
_TIME_FORMS = "Write 2031-05-14 08:30, or 08:30."


@dataclass(frozen=True)
class Day:
    subject: str | None
    name: str
    offsets_s: dict[str, float]
    """When each of its recordings starts, by id and in order: since midnight if ``clocked``, else since the first."""
    end_s: float
    clocked: bool
    date: date | None

    def windows(self, measured: Mapping[str, Measured]) -> dict[str, pd.DataFrame]:
        """Each recording's windows, with a twin of every column: its z-score against the first half of this day."""
        tables = {id_: measured[id_].values for id_ in self.offsets_s if len(measured[id_].values)}
        if not tables:
            return {}
        whole = pd.concat(tables.values()) if len(tables) > 1 else next(iter(tables.values()))
        middles = np.concatenate(
            [self.offsets_s[id_] + t["start_s"] + t["monitored_s"] / 2 for id_, t in tables.items()]
        )
        first_half = middles < (min(self.offsets_s.values()) + self.end_s) / 2
        own = whole.to_numpy(float)
        values = np.hstack([own, normalised(own[:, len(TIMING) :], first_half)])
        names = [*whole, *(TWIN + name for name in whole.columns[len(TIMING) :])]
        parts = np.split(values, np.cumsum([len(table) for table in tables.values()])[:-1])
        return {id_: pd.DataFrame(part, columns=names) for id_, part in zip(tables, parts, strict=True)}


def days_of(cohort: Cohort, measured: Mapping[str, Measured]) -> list[Day]:
    """Group a subject's files by ``day``, else by the date in ``start``, else by ``session`` if it fits in 24 hours.

    Any other file is a day of its own. Files lie at their ``start`` if all of the day's have one, else end to end.
    """
    durations = {id_: item.facts["duration_s"] for id_, item in measured.items()}
    groups: dict[tuple[str | None, str, str | None], list[Recording]] = defaultdict(list)
    for recording in (row for row in cohort.rows() if row.id in measured):
        named = recording.extra.get("day") or (start_of(recording) or (None,))[0]
        groups[recording.subject, recording.session or "", None if named is None else str(named)].append(recording)
    days = []
    for (subject, session, named), files in groups.items():
        if named or (session and sum(durations[file.id] for file in files) <= DAY_S):
            days.append(_day(subject, f"{session} {named or ''}".strip(), files, durations))
        else:
            days += [_day(subject, f"{session} {Path(file.id).stem}".strip(), [file], durations) for file in files]
    return natsorted(days, key=lambda day: (day.subject or "", str(day.date or ""), day.name))


def _day(subject: str | None, name: str, files: list[Recording], durations: Mapping[str, float]) -> Day:
    starts = {file.id: start for file in files if (start := start_of(file))}
    first = min((on for on, _ in starts.values() if on), default=None)
    if clocked := len(starts) == len(files):
        offsets = {id_: at_s + ((on - first).days * DAY_S if on and first else 0) for id_, (on, at_s) in starts.items()}
    else:
        ends = np.cumsum([durations[file.id] for file in files])
        offsets = {file.id: float(end - durations[file.id]) for file, end in zip(files, ends, strict=True)}
    end_s = max(offset + durations[id_] for id_, offset in offsets.items())
    return Day(subject, name, dict(sorted(offsets.items(), key=lambda item: item[1])), end_s, clocked, first)


def start_of(recording: Recording) -> tuple[date | None, float] | None:
    """The date, if it is given, and the seconds since midnight in the ``start`` column."""
    if (written := recording.extra.get("start")) is None:
        return None
    if (start := _clock(str(written))) is None:
        raise InputError(f"start is '{written}'. {_TIME_FORMS}")
    return start


def _clock(text: str) -> tuple[date | None, float] | None:
    # Only year-first dates: 03/04 reads either way.
    found = re.fullmatch(r"(?:(\d{4}-\d\d-\d\d)[ T])?(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))?", text.strip())
    if found is None or int(found[2]) > 23 or int(found[3]) > 59:
        return None
    try:
        on = datetime.fromisoformat(found[1]).date() if found[1] else None
    except ValueError:
        return None
    return on, 3600 * int(found[2]) + 60 * int(found[3]) + float(found[4] or 0)


def read_ratings(path: Path, *, clocked: bool = True) -> pd.DataFrame:
    """The ratings, with ``date`` and ``clock_s`` from a ``time`` column, or with ``time_s`` from the first sample."""
    table = read_table(path, expect=RATINGS)
    named = {name: column for name in ("time", "time_s", *RATINGS) if (column := find_column(table, name))}
    if not ({"time", "time_s"} & named.keys() and set(RATINGS) & named.keys()):
        raise InputError(
            f"{path} needs a column time or time_s, and one of {', '.join(RATINGS)}. It has {', '.join(table)}."
        )
    if "time_s" not in named and not clocked:
        raise InputError(
            f"{path} gives clock times, so the recording needs a start. Give one, or use the column time_s."
        )
    ratings, faults = pd.DataFrame(index=table.index), []
    for name in (name for name in named if name != "time"):
        ratings[name], wrong = to_numbers(table[named[name]], path)
        outside = ratings[name][(ratings[name] < 0) | (ratings[name] > (np.inf if name == "time_s" else 100))]
        faults += wrong + [
            f"{path}, row {row}: {name} is {value:g}. Ratings run from 0 to 100, and times from 0."
            for row, value in outside.items()
        ]
    if "time_s" not in named:
        times = {row: _clock(text) for row, text in table[named["time"]].items()}
        faults += [
            f"{path}, row {row}: time is '{table[named['time']][row]}'. {_TIME_FORMS}"
            for row in times
            if not times[row]
        ]
        ratings[["date", "clock_s"]] = pd.DataFrame([time or (None, np.nan) for time in times.values()], table.index)
    if faults:
        raise InputError(*faults)
    return ratings


def ratings_on(day: Day, path: Path) -> pd.DataFrame:
    """The ratings that belong to a day, indexed by their time on the axis of its ``offsets_s``."""
    ratings = read_ratings(path, clocked=day.clocked)
    if "time_s" in ratings:
        at_s = ratings["time_s"] + min(day.offsets_s.values())
    else:
        later = [(on - day.date).days if isinstance(on, date) and day.date else 0 for on in ratings["date"]]
        at_s = ratings["clock_s"] + DAY_S * np.array(later)
    ratings = ratings.filter(RATINGS).set_axis(at_s.to_numpy(float)).sort_index()
    return ratings[(ratings.index >= 0) & (ratings.index < max(DAY_S, day.end_s + 3600))]
