"""What is known about a recording's sensor and wearer: calibrations, sex, and the files that go with it."""

from dataclasses import dataclass, fields, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from vfml.datasets.audio import probe_audio, read_audio, require_sound
from vfml.datasets.cohort import Recording
from vfml.datasets.columns import NUMBERS
from vfml.errors import InputError
from vfml.signals.ambulatory.airflow import Neck
from vfml.signals.ambulatory.airflow_fit import NeckFit, fit_neck
from vfml.signals.ambulatory.airway import Q_LIMITS
from vfml.signals.ambulatory.calibration import PoorCalibration, SplFit, fit_spl
from vfml.signals.ambulatory.frames import SplLine
from vfml.signals.ambulatory.source import ArraySignal

FILES = ("calibration", "calibration_mic", "airflow", "ratings")
_Q = ("q1", "q2", "q3", "q4", "q5")
_RANGES = {
    "spl_slope": NUMBERS["spl_slope"],
    "spl_offset_db": NUMBERS["spl_offset_db"],
    "mic_offset_db": (40, 200),
    "mic_distance_cm": (1, 200),
    "acc_full_scale_cm_per_s2": (-1e7, 1e7),
    "flow_full_scale_ml_per_s": (1e-3, 1e6),
    **dict(zip(_Q, Q_LIMITS, strict=True)),
}
_NEEDS = {
    "spl_slope": ("spl_offset_db",),
    "calibration": ("mic_offset_db",),
    "calibration_mic": ("calibration",),
    "airflow": ("acc_full_scale_cm_per_s2", "flow_full_scale_ml_per_s"),
    **dict.fromkeys(_Q, (*_Q, "acc_full_scale_cm_per_s2")),
}


@dataclass(frozen=True, kw_only=True)
class Sensor:
    """Each field is both a setting and a manifest column of the same name. A filled cell overrides the setting."""

    sex: str | None = None
    spl_slope: float | None = None
    """1 if only the offset is given."""
    spl_offset_db: float | None = None
    calibration: str | None = None
    """Loudness glides: the accelerometer in channel 0, and the microphone in 1 or in ``calibration_mic``."""
    calibration_mic: str | None = None
    mic_offset_db: float | None = None
    """dB SPL at the microphone less its level in dBFS."""
    mic_distance_cm: float = 15.0
    airflow: str | None = None
    """A laboratory recording with steady /ae/ vowels: the accelerometer in channel 0, oral airflow in channel 1."""
    acc_full_scale_cm_per_s2: float | None = None
    flow_full_scale_ml_per_s: float | None = None
    q1: float | None = None
    q2: float | None = None
    q3: float | None = None
    q4: float | None = None
    q5: float | None = None
    ratings: str | None = None
    """A table of self-ratings: ``time``, and any of ``effort``, ``discomfort`` and ``fatigue`` from 0 to 100."""

    def on(self, recording: Recording) -> "Sensor":
        """These settings with the recording's own cells laid over them, checked and converted."""
        cells = {name: getattr(recording, name, None) for name in SENSOR_COLUMNS} | dict(recording.extra)
        own: dict[str, Any] = {name: cells[name] for name in SENSOR_COLUMNS if cells[name] is not None}
        own |= {
            name: str((recording.folder or Path()) / str(own[name]).replace("\\", "/")) for name in FILES if name in own
        }
        values = {name: getattr(self, name) for name in SENSOR_COLUMNS} | own
        if "calibration" in own and "spl_offset_db" not in own:
            values |= {"spl_slope": None, "spl_offset_db": None}
        faults = []
        for name in (name for name, value in values.items() if value is not None):
            key = name if name in own else f"features.{name}"
            if missing := [needed for needed in _NEEDS.get(name, ()) if values[needed] is None]:
                faults.append(f"{key} is given without {' and '.join(missing)}. Give all of them, or none.")
            if name in _RANGES:
                low, high = _RANGES[name]
                written, values[name] = values[name], _number(values[name])
                if not low <= values[name] <= high or (values[name] == 0 and name.startswith("acc")):
                    faults.append(f"{key} is '{written}'. Give a number from {low:g} to {high:g}.")
            elif name in FILES and not Path(values[name]).is_file():
                faults.append(f"{key}: '{values[name]}' does not exist. Correct the path, or leave it out.")
            elif name == "sex" and name not in own and values[name] not in ("f", "m"):
                faults.append(f"{key} is '{values[name]}'. Give f or m, or leave it out.")
        if faults:
            raise InputError(*faults)
        return replace(Sensor(**values), sex=values["sex"] if values["sex"] in ("f", "m") else None)

    @property
    def has_spl(self) -> bool:
        return self.spl_offset_db is not None or self.calibration is not None

    @property
    def has_airflow(self) -> bool:
        return self.q1 is not None or self.airflow is not None

    def spl_fit(self) -> SplFit | None:
        """The fit to the calibration recording, unless there is none or coefficients are given."""
        if self.calibration is None or self.mic_offset_db is None or self.spl_offset_db is not None:
            return None
        microphone = _File.of(self.calibration_mic, 0) if self.calibration_mic else _File.of(self.calibration, 1)
        return _fit_spl(_File.of(self.calibration, 0), microphone, self.mic_offset_db, self.mic_distance_cm)

    def spl_line(self) -> SplLine | None:
        if self.spl_offset_db is not None:
            return SplLine(self.spl_slope or 1.0, self.spl_offset_db)
        return fit.line if (fit := self.spl_fit()) else None

    def laboratory(self) -> tuple[ArraySignal, ArraySignal]:
        """Acceleration and oral airflow from the ``airflow`` recording."""
        return _File.of(str(self.airflow), 0).signal(), _File.of(str(self.airflow), 1).signal()

    def neck_fit(self) -> NeckFit | None:
        """The fit to the laboratory recording, unless there is none or Q values are given."""
        if self.airflow is None or self.q1 is not None:
            return None
        channels = _File.of(self.airflow, 0), _File.of(self.airflow, 1)
        return _fit_neck(*channels, self.acc_full_scale_cm_per_s2, self.flow_full_scale_ml_per_s)

    def neck(self) -> Neck | None:
        if self.q1 is not None and self.acc_full_scale_cm_per_s2 is not None:
            return Neck(tuple(getattr(self, name) for name in _Q), self.acc_full_scale_cm_per_s2)
        return fit.neck if (fit := self.neck_fit()) else None


SENSOR_COLUMNS = tuple(field.name for field in fields(Sensor))


def _number(cell: object) -> float:
    try:
        return float(str(cell).replace(",", "."))
    except ValueError:
        return np.nan


@dataclass(frozen=True)
class _File:
    """A channel of a file as it is now: a week's recordings share one fit, and an edited file gets a new one."""

    path: str
    channel: int
    stamp: tuple[int, int]

    @classmethod
    def of(cls, path: str, channel: int) -> "_File":
        status = Path(path).stat()
        return cls(path, channel, (status.st_mtime_ns, status.st_size))

    def signal(self) -> ArraySignal:
        info = probe_audio(self.path)
        if self.channel >= info.channels:
            raise InputError(
                f"{self.path} has one channel. It needs the accelerometer in channel 0 and the reference in channel 1; "
                "a microphone's own file goes in calibration_mic."
            )
        require_sound(self.path, info, channel=self.channel)
        return ArraySignal(*read_audio(self.path, channel=self.channel))


@lru_cache(maxsize=4096)
def _fit_spl(neck: _File, air: _File, mic_offset_db: float, mic_distance_cm: float) -> SplFit:
    try:
        return fit_spl(neck.signal(), air.signal(), mic_offset_db=mic_offset_db, mic_distance_cm=mic_distance_cm)
    except PoorCalibration as reason:
        raise InputError(
            f"{neck.path}: the SPL calibration is refused: {reason}. Record three /a/ glides from soft to loud again, "
            "give spl_slope and spl_offset_db instead, or leave the calibration out."
        ) from None


@lru_cache(maxsize=4096)
def _fit_neck(neck: _File, oral: _File, acc_full_scale: float, flow_full_scale: float) -> NeckFit:
    try:
        return fit_neck(
            neck.signal(),
            oral.signal(),
            acc_full_scale_cm_per_s2=acc_full_scale,
            flow_full_scale_ml_per_s=flow_full_scale,
        )
    except PoorCalibration as reason:
        raise InputError(
            f"{neck.path}: the airflow calibration is refused: {reason}. Check the order of the channels and the two "
            "full scales, record /ae/ again, or leave the airflow column empty."
        ) from None
