"""Which files make up a day, where each lies on that day's clock, and the self-ratings that go with it."""

import datetime
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from natsort import natsorted

from vfml.datasets.cohort import Cohort, Recording
from vfml.datasets.tables import find_column, read_table, to_numbers
from vfml.errors import InputError
from vfml.features.base import Measured
from vfml.signals.ambulatory.source import DAY_S
from vfml.signals.ambulatory.windows import TIMING, TWIN, normalised

RATINGS = ("effort", "discomfort", "fatigue")
_TIME_FORMS = "Write 2031-05-14 08:30, or 08:30."


class Moment(NamedTuple):
    """A time as the user wrote it: the date, if there is one, and the seconds since midnight."""

    date: datetime.date | None
    clock_s: float

    def seconds_since(self, midnight_of: datetime.date | None) -> float:
        """Without both dates, the moment is taken to lie on that day."""
        days_later = (self.date - midnight_of).days if self.date and midnight_of else 0
        return self.clock_s + days_later * DAY_S


@dataclass(frozen=True)
class Day:
    """One subject's recordings of one day, on one time axis that ends at ``end_s``."""

    subject: str | None
    name: str
    offsets_s: dict[str, float]
    """When each of its recordings starts, by id and in order: since midnight if ``clocked``, else since the first."""
    end_s: float
    clocked: bool
    date: datetime.date | None

    def windows(self, measured: Mapping[str, Measured]) -> dict[str, pd.DataFrame]:
        """Each recording's windows, with a twin of every column: its z-score against the first half of this day."""
        tables = {id_: measured[id_].values for id_ in self.offsets_s if len(measured[id_].values)}
        if not tables:
            return {}
        whole = pd.concat(tables.values()) if len(tables) > 1 else next(iter(tables.values()))
        middles_s = [self.offsets_s[id_] + table["start_s"] + table["monitored_s"] / 2 for id_, table in tables.items()]
        first_half = np.concatenate(middles_s) < (min(self.offsets_s.values()) + self.end_s) / 2
        raw = whole.to_numpy(float)  # (windows, columns), with the `TIMING` columns first
        values = np.hstack([raw, normalised(raw[:, len(TIMING) :], first_half)])
        names = [*whole, *(TWIN + name for name in whole.columns[len(TIMING) :])]
        parts = np.split(values, np.cumsum([len(table) for table in tables.values()])[:-1])
        return {id_: pd.DataFrame(part, columns=names) for id_, part in zip(tables, parts, strict=True)}


def days_of(cohort: Cohort, measured: Mapping[str, Measured]) -> list[Day]:
    """Group a subject's files by ``day``, else by the date in ``start``, else by ``session`` if it fits in 24 hours.

    Any other file is a day of its own. Files lie at their ``start`` if all of the day's have one, else end to end.
    """
    durations = {id_: float(measured[id_].facts["duration_s"]) for id_ in measured}
    groups: dict[tuple[str | None, str, str | None], list[Recording]] = defaultdict(list)
    for recording in (row for row in cohort.rows() if row.id in measured):
        start = start_of(recording)
        named = recording.extra.get("day") or (start.date if start else None)
        groups[recording.subject, recording.session or "", None if named is None else str(named)].append(recording)
    days = []
    for (subject, session, named), files in groups.items():
        if named or (session and sum(durations[file.id] for file in files) <= DAY_S):
            days.append(_day(subject, f"{session} {named or ''}".strip(), files, durations))
        else:
            days += [_day(subject, f"{session} {Path(file.id).stem}".strip(), [file], durations) for file in files]
    return natsorted(days, key=lambda day: (day.subject or "", str(day.date or ""), day.name))


def _day(subject: str | None, name: str, files: list[Recording], durations: Mapping[str, float]) -> Day:
    starts = {file.id: start for file, start in zip(files, map(start_of, files), strict=True) if start}
    first_date = min((start.date for start in starts.values() if start.date), default=None)
    clocked = len(starts) == len(files)
    if clocked:
        offsets = {id_: start.seconds_since(first_date) for id_, start in starts.items()}
    else:
        ends = np.cumsum([durations[file.id] for file in files])
        offsets = {file.id: float(end - durations[file.id]) for file, end in zip(files, ends, strict=True)}
    end_s = max(offset + durations[id_] for id_, offset in offsets.items())
    return Day(subject, name, dict(sorted(offsets.items(), key=itemgetter(1))), end_s, clocked, first_date)


def start_of(recording: Recording) -> Moment | None:
    """The time in the ``start`` column, if it is filled."""
    written = recording.extra.get("start")
    if written is None:
        return None
    if start := _moment(str(written)):
        return start
    raise InputError(f"start is '{written}'. {_TIME_FORMS}")


def _moment(text: str) -> Moment | None:
    # Only year-first dates: 03/04 reads either way.
    match = re.fullmatch(r"(?:(\d{4}-\d\d-\d\d)[ T])?(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))?", text.strip())
    if match is None:
        return None
    day, hours, minutes, seconds = match.groups()
    try:
        date = datetime.date.fromisoformat(day) if day else None
        time = datetime.time(int(hours), int(minutes))
    except ValueError:
        return None
    return Moment(date, 3600 * time.hour + 60 * time.minute + float(seconds or 0))


def read_ratings(path: Path, *, clocked: bool = True) -> pd.DataFrame:
    """The ratings, with ``time_s`` from the first sample if the table has it, and else ``time`` as a `Moment`."""
    table = read_table(path, expect=RATINGS)
    columns = {name: find_column(table, name) for name in ("time", "time_s", *RATINGS)}
    cells = {name: table[column] for name, column in columns.items() if column}
    if not (cells.keys() & {"time", "time_s"} and cells.keys() & RATINGS):
        needed = f"a column time or time_s, and one of {', '.join(RATINGS)}"
        raise InputError(f"{path} needs {needed}. It has {', '.join(table)}.")
    if "time_s" not in cells and not clocked:
        remedy = "Give one, or use the column time_s."
        raise InputError(f"{path} gives clock times, so the recording needs a start. {remedy}")
    ratings, faults = pd.DataFrame(index=table.index), []
    for name in (name for name in cells if name != "time"):
        ratings[name], unreadable = to_numbers(cells[name], path)
        outside = ratings[name][(ratings[name] < 0) | (ratings[name] > (np.inf if name == "time_s" else 100))]
        remedy = "Ratings run from 0 to 100, and times from 0."
        faults += unreadable + [f"{path}, row {row}: {name} is {value:g}. {remedy}" for row, value in outside.items()]
    if "time_s" not in cells:
        ratings["time"] = cells["time"].map(_moment)
        wrong = cells["time"][ratings["time"].isna()]
        faults += [f"{path}, row {row}: time is '{text}'. {_TIME_FORMS}" for row, text in wrong.items()]
    if faults:
        raise InputError(*faults)
    return ratings


def ratings_on(day: Day, path: Path) -> pd.DataFrame:
    """The ratings that belong to a day, indexed by their time on the axis of its ``offsets_s``."""
    ratings = read_ratings(path, clocked=day.clocked)
    if "time_s" in ratings:
        at_s = ratings["time_s"] + min(day.offsets_s.values())
    else:
        at_s = ratings["time"].map(lambda moment: moment.seconds_since(day.date))
    ratings = ratings.filter(RATINGS).set_axis(at_s.to_numpy(float)).sort_index()
    # A day that runs past midnight keeps the ratings of the hour after its end.
    return ratings[(ratings.index >= 0) & (ratings.index < max(DAY_S, day.end_s + 3600))]
