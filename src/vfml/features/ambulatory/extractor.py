"""From a day's waveform or frame table to the windows that a model sees (Mehta et al. 2015)."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from vfml.datasets import frame_tables
from vfml.datasets.audio import AUDIO_SUFFIXES, probe_audio
from vfml.datasets.cohort import Cohort, Recording
from vfml.datasets.stream import MAX_STREAM_S, open_signal, probe_stream
from vfml.errors import InputError, Unusable, suggest
from vfml.features.ambulatory.days import days_of, read_ratings, start_of
from vfml.features.ambulatory.sensor import SENSOR_COLUMNS, Sensor
from vfml.features.base import Extractor, Measured, Rows
from vfml.progress import say
from vfml.signals.ambulatory.airflow import AIRFLOW_MEASURES, Airflow, inverse_filter, measure_airflow
from vfml.signals.ambulatory.doses import DOSES
from vfml.signals.ambulatory.frames import (
    MEASURES,
    PAPER_LIMITS,
    PAPER_RATE_HZ,
    STATES,
    Frames,
    VoicingLimits,
    measure_frames,
)
from vfml.signals.ambulatory.source import FRAME_S
from vfml.signals.ambulatory.voice_use import VoiceUse
from vfml.signals.ambulatory.windows import TIMING, TWIN, window_table
from vfml.signals.arrays import runs
from vfml.store.keys import digest

LEAST_RATE_HZ = 6000
# Below this share of the Nyquist frequency, no recorder's anti-aliasing filter and no resampler leaves a mark.
COMMON_BAND_SHARE = 0.84
MODELLED = ("mean", "sd", "skew", "kurtosis", "p5", "p95")
NOT_CALIBRATED = (
    "No SPL calibration: the level is in dBFS, and SPL and the distance, dissipated and radiated doses are missing."
)
NO_SEX = "Sex is not given as f or m, so the distance and dissipated doses are missing."
CLIPPED = (
    "Over 1% of the voiced frames clip, which distorts level and the spectral measures. Lower the recorder's gain."
)

_COLUMN_OF = {"phonation_time_s": "phonation_percent", "subharmonic_peak": "subharmonic_percent"}
_LIMITS = {
    "spl_limits_db": (-np.inf, np.inf),
    "f0_limits_hz": (40, 1500),
    "tilt_limits_db_per_octave": (-np.inf, np.inf),
    "lh_limits_db": (-np.inf, np.inf),
    "cpp_limits_db": (-np.inf, np.inf),
}
_RANGES = {
    "least_acf_peak": (0.1, 1),
    "window_s": (1, 86_400),
    "least_voiced_frames": (4, 1e6),
    "pause_s": (1, np.inf),
    "rate_hz": (LEAST_RATE_HZ, PAPER_RATE_HZ),
    "band_hz": (2400, PAPER_RATE_HZ / 2),
}


@dataclass(frozen=True, kw_only=True)
class Ambulatory(Sensor, Extractor):
    """Statistics and doses of each five-minute window, and their twins normalised within the day."""

    name: ClassVar[str] = "ambulatory"
    rows: ClassVar[Rows] = "window"
    suffixes: ClassVar[tuple[str, ...]] = (*AUDIO_SUFFIXES, ".mat", ".parquet")
    uses: ClassVar[tuple[str, ...]] = ("channel", *(name for name in SENSOR_COLUMNS if name != "ratings"))
    threads: ClassVar[bool] = True

    window_s: float = 300.0
    least_voiced_frames: int = 30
    pause_s: float | None = 60.0
    """Digital silence that lasts this long is a paused recorder, and does not count as monitored time."""
    spl_limits_db: tuple[float, float] = PAPER_LIMITS.spl_db
    f0_limits_hz: tuple[float, float] = PAPER_LIMITS.f0_hz
    least_acf_peak: float = PAPER_LIMITS.least_acf_peak
    tilt_limits_db_per_octave: tuple[float, float] = PAPER_LIMITS.tilt_db_per_octave
    lh_limits_db: tuple[float, float] = PAPER_LIMITS.lh_ratio_db
    cpp_limits_db: tuple[float, float] = PAPER_LIMITS.cpp_db
    measures: tuple[str, ...] | None = None
    """The measures and doses that reach a model. By default, those that every recording has."""
    use_spl: bool = True
    """Turned off where only some recordings are calibrated: the limits on SPL would make their voicing differ."""
    rate_hz: int | None = None
    """The rate of analysis. By default 11,025 Hz, or the cohort's lowest rate if that is less."""
    band_hz: float | None = None
    """Set for a cohort with several sample rates: nothing above it is measured."""
    start: str | None = None
    """For ``extract`` of one file: when it starts, as in the manifest's column."""
    profile: bool = True
    """Whether ``extract`` also writes the pages for a clinician."""

    def __post_init__(self) -> None:
        faults = []
        for name, (low, high) in _RANGES.items():
            if (value := getattr(self, name)) is not None and not (
                isinstance(value, int | float) and low <= value <= high
            ):
                faults.append(f"features.{name} is {value}. Give a number from {low:g} to {high:g}.")
        for name, (low, high) in _LIMITS.items():
            try:
                least, most = map(float, getattr(self, name))
            except (TypeError, ValueError):
                least = most = np.nan
            if not low <= least < most <= high:
                span = f" within {low:g} to {high:g}" if np.isfinite(low) else ""
                faults.append(f"features.{name} is {getattr(self, name)}. Give [lowest,highest]{span}.")
            object.__setattr__(self, name, (least, most))
        if self.measures is not None:
            object.__setattr__(
                self, "measures", (self.measures,) if isinstance(self.measures, str) else tuple(self.measures)
            )
        if faults:
            raise InputError(*faults)

    def inspect(self, recording: Recording) -> None:
        faults: list[str] = []
        for check in (self._check_file, self._check_sensor, start_of):
            try:
                check(recording)
            except InputError as error:
                faults += error.faults
        if faults:
            raise InputError(*faults)

    def _check_file(self, recording: Recording) -> None:
        if recording.path is None:
            return
        if _is_table(recording):
            frame_tables.table_columns(recording.path)
        elif (rate_hz := probe_stream(recording.path, recording.channel).rate_hz) < (
            least := self.rate_hz or LEAST_RATE_HZ
        ):
            raise InputError(
                f"{recording.path}: the sample rate is {rate_hz} Hz, and these measures need {least} Hz. "
                "Record at 11025 Hz or more, or remove the file; upsampling does not help."
            )

    def _check_sensor(self, recording: Recording) -> None:
        sensor = self.on(recording)
        sensor.spl_fit()
        sensor.neck_fit()
        if sensor.ratings:
            read_ratings(Path(sensor.ratings), clocked="start" in recording.extra or self.start is not None)

    def settle(self, cohort: Cohort) -> Self:
        """One rate, one band and one set of measures for all: a difference in any of them can follow the label."""
        recordings = cohort.rows()
        rates = {_rate_hz(recording) for recording in recordings if not _is_table(recording)}
        rate_hz = int(self.rate_hz or min([PAPER_RATE_HZ, *rates]))
        band_hz = self.band_hz or (COMMON_BAND_SHARE * rate_hz / 2 if len(rates) > 1 else None)
        available = {recording.id: self._available(recording) for recording in recordings}
        anywhere = list(dict.fromkeys(name for names in available.values() for name in names))
        if unknown := [name for name in self.measures or () if name not in anywhere]:
            raise InputError(
                *(f"features.measures: no recording has '{name}'. {suggest(name, anywhere)}" for name in unknown)
            )
        common = [name for name in anywhere if all(name in names for names in available.values())]
        measures = self.measures or tuple(name for name in common if name != "level_dbfs" or "spl_db" not in common)
        if cohort.classes and self.measures is None and (partial := [name for name in anywhere if name not in common]):
            lacking = [id_ for id_, names in available.items() if not set(partial) <= set(names)]
            say(
                f"{len(lacking)} of {len(recordings)} recordings, such as '{lacking[0]}', lack {', '.join(partial)}. "
                "These are left out of the model, since having them could give the label away."
            )
        use_spl = self.use_spl and "level_dbfs" not in measures and "spl_db" in (*common, *measures)
        return replace(self, rate_hz=rate_hz, band_hz=band_hz, measures=measures, use_spl=use_spl)

    def _available(self, recording: Recording) -> list[str]:
        sensor = self.on(recording)
        if recording.path is not None and _is_table(recording):
            own = frame_tables.table_columns(recording.path) - {"time_s", "voiced", "recording_on"}
        elif _is_table(recording):
            own = {"spl_db", *MEASURES} - {"subharmonic_peak"}
        else:
            own = {"level_dbfs", *MEASURES, *(AIRFLOW_MEASURES if sensor.has_airflow else ())}
        doses = {"phonation_time_s", "cycle_dose"}
        if (sensor.has_spl and self.use_spl) or "spl_db" in own:
            own |= {"spl_db"}
            doses = set(DOSES) if sensor.sex else doses | {"radiated_dose_j"}
        return [name for name in DOSES if name in doses] + sorted(own)

    def sources(self, recording: Recording) -> list[Path]:
        sensor = self.on(recording)
        named = (sensor.calibration, sensor.calibration_mic, sensor.airflow)
        return super().sources(recording) + [Path(name) for name in named if name]

    def frames(
        self, recording: Recording, *, threads: int = 1, label: str | None = None
    ) -> tuple[Frames, Airflow | None]:
        """A recording's frames, and its airflow if there is a calibration for it."""
        sensor = self.on(recording)
        line = sensor.spl_line() if self.use_spl else None
        if _is_table(recording):
            frames = recording.source.frames() if recording.path is None else frame_tables.read_frames(recording.path)
            if line and not frames.calibrated:
                level_db = frames.level_db * np.float32(line.slope) + np.float32(line.offset_db)
                outside = (level_db < self.spl_limits_db[0]) | (level_db > self.spl_limits_db[1])
                state = np.where(outside & frames.voiced, np.uint8(STATES.index("level")), frames.state)
                frames = replace(frames, level_db=level_db, state=state, calibrated=True)
            return frames, None
        signal = recording.source.signal() if recording.path is None else open_signal(recording.path, recording.channel)
        ranges = (self.spl_limits_db, self.f0_limits_hz, self.least_acf_peak, self.tilt_limits_db_per_octave)
        try:
            frames = measure_frames(
                signal,
                spl=line,
                limits=VoicingLimits(*ranges, self.lh_limits_db, self.cpp_limits_db),
                rate_hz=self.rate_hz or PAPER_RATE_HZ,
                band_hz=self.band_hz,
                pause_s=self.pause_s,
                threads=threads,
                label=label,
            )
        except FloatingPointError as error:
            raise InputError(
                f"{recording.path}: {error}. Export the file again, or remove it from the cohort."
            ) from None
        if (neck := sensor.neck()) is None:
            return frames, None
        airflow = measure_airflow(signal, frames, inverse_filter(neck, signal.rate_hz), threads=threads, label=label)
        return airflow.added_to(frames), airflow

    def summarise(self, recording: Recording, frames: Frames) -> Measured:
        """The windows, with what the recording adds up to in ``details["voice_use"]``."""
        sensor = self.on(recording)
        use = VoiceUse.of(frames, sensor.sex)
        windows = window_table(
            frames, sex=sensor.sex, window_s=self.window_s, least_voiced_frames=self.least_voiced_frames
        )
        facts = {"duration_s": use.duration_s}
        notes = [NOT_CALIBRATED] if not frames.calibrated else [NO_SEX] if sensor.sex is None else []
        voiced = use.frames_by_state.get("voiced", 0)
        if frames.n_clipped is not None and voiced:
            level_db = use.distributions[frames.level_name].moments[1]
            if frames.calibrated and (line := sensor.spl_line()):
                level_db = (level_db - line.offset_db) / line.slope
            clipped_percent = 100 * frames.n_clipped / voiced
            facts |= {"sample_rate_hz": _rate_hz(recording), "level_dbfs": level_db, "clipped_percent": clipped_percent}
            notes += [CLIPPED] if clipped_percent > 1 else []
        notes += [doubt] if (doubt := _voicing_doubt(use)) else []
        details = {"voice_use": use, "monitored_spans_s": runs(frames.monitored) * FRAME_S}
        return Measured(windows, facts, _fingerprint(frames), tuple(notes), details)

    def measure(self, recording: Recording) -> Measured:
        measured = self.summarise(recording, self.frames(recording)[0])
        if measured.values.empty:
            doubt = _voicing_doubt(measured.details["voice_use"])
            raise Unusable(
                f"no window has {self.least_voiced_frames} voiced frames{f'. {doubt[:-1]}' if doubt else ''}"
            )
        return measured

    def assemble(self, measured: Mapping[str, Measured], cohort: Cohort) -> Mapping[str, pd.DataFrame]:
        tables = {id_: table for day in days_of(cohort, measured) for id_, table in day.windows(measured).items()}
        if self.measures is None:
            return {id_: table.drop(columns=list(TIMING)) for id_, table in tables.items()}
        raw = [column for name in self.measures for column in _columns(name)]
        # A level in dBFS is as much the sensor's gain as the voice. Its shape and its change within a day are not.
        gain_bound = [f"level_dbfs_{name}" for name in ("mean", "p5", "p95")]
        columns = [name for name in raw if name not in gain_bound] + [TWIN + name for name in raw]
        if "spl_db" in self.measures:
            # No calibration line changes these, so a model trained with SPL can use them from an uncalibrated file.
            lineless = ["{}_skew", "{}_kurtosis", *(f"{TWIN}{{}}_{name}" for name in MODELLED)]
            same = {form.format("level_dbfs"): form.format("spl_db") for form in lineless}
            tables = {id_: own if "spl_db_mean" in own else own.rename(columns=same) for id_, own in tables.items()}
        return {id_: table.reindex(columns=columns) for id_, table in tables.items()}

    def describe(self) -> str:
        band = f", below {self.band_hz:,.0f} Hz because sample rates differed" if self.band_hz else ""
        return (
            "Neck-surface acceleration was described in 50 ms frames. Waveforms were measured at "
            f"{self.rate_hz or PAPER_RATE_HZ:,} Hz{band}, as by Mehta et al. (2015). Each window of "
            f"{self.window_s:g} s with {self.least_voiced_frames} or more voiced frames gave the vocal doses per hour "
            "and the mean, SD, skewness, kurtosis, 5th and 95th percentile of each measure, each also as a z-score "
            f"against that subject's first half of that day. Measures: {', '.join(self.measures or ['all'])}."
        )


@dataclass(frozen=True, kw_only=True)
class AmbulatoryBySubject(Ambulatory):
    """One description of each subject, not a label on every window: a patient need not sound like one all day."""

    name: ClassVar[str] = "ambulatory_subject"
    rows: ClassVar[Rows] = "recording"

    def assemble(self, measured: Mapping[str, Measured], cohort: Cohort) -> Mapping[str, pd.DataFrame]:
        windows = super().assemble(measured, cohort)
        rows: dict[str, pd.DataFrame] = {}
        for ids in periods(cohort, list(windows)):
            rows |= dict.fromkeys(ids, over_windows(pd.concat([windows[id_] for id_ in ids])).to_frame().T)
        return rows

    def describe(self) -> str:
        pooled = "A subject was described by the mean, 10th and 90th percentile of each over her windows."
        return f"{super().describe()} {pooled}"


def over_windows(windows: pd.DataFrame) -> pd.Series:
    """The mean and the 10th and 90th percentiles of each column. The tails show what happens only now and then."""
    tails = windows.quantile([0.1, 0.9])
    parts = {"mean": windows.mean(), "p10": tails.iloc[0], "p90": tails.iloc[1]}
    return pd.concat([values.add_prefix(f"{name}_of_") for name, values in parts.items()])


def periods(cohort: Cohort, ids: Sequence[str]) -> list[list[str]]:
    """Recordings that may be pooled: a subject's, or a session's if labels change between sessions."""
    rows = cohort.recordings.reindex(index=ids, columns=["subject", "session", "label"])
    changing = rows.groupby("subject")["label"].nunique().gt(1).any()
    groups = defaultdict(list)
    for id_, subject, session, _ in rows.itertuples():
        whole = pd.notna(subject) and not (changing and pd.isna(session))
        groups[(subject, session if changing else None) if whole else id_].append(id_)
    return list(groups.values())


def voice_use(measured: Measured) -> VoiceUse:
    stored = measured.details["voice_use"]
    return stored if isinstance(stored, VoiceUse) else VoiceUse.from_plain(stored)


def _columns(measure: str) -> list[str]:
    if measure in _COLUMN_OF:
        return [_COLUMN_OF[measure]]
    return [f"{measure}_per_h"] if measure in DOSES else [f"{measure}_{name}" for name in MODELLED]


def _is_table(recording: Recording) -> bool:
    return (
        not recording.source.waveform
        if recording.path is None
        else recording.path.suffix.lower() in frame_tables.SUFFIXES
    )


def _rate_hz(recording: Recording) -> int:
    return PAPER_RATE_HZ if recording.path is None else probe_audio(recording.path, max_duration_s=MAX_STREAM_S).rate_hz


def _voicing_doubt(use: VoiceUse) -> str | None:
    """Why most of what may be voice was not taken for it, if that is so."""
    counts = use.frames_by_state
    settings = {"f0_hz": "f0_limits_hz", "tilt_db_per_octave": "tilt_limits_db_per_octave"}
    settings |= {"lh_ratio_db": "lh_limits_db", "cpp_db": "cpp_limits_db"}
    worst = max(settings, key=lambda name: counts.get(name, 0))
    if counts.get(worst, 0) > counts.get("voiced", 0):
        return (
            f"Most periodic frames fall outside the limits on {worst}, which suit a neck accelerometer. "
            f"For another sensor, widen features.{settings[worst]}."
        )
    if "voiced" not in counts and counts.get("level", 0) > counts.get("aperiodic", 0):
        return "Most frames fall outside the limits on level. Check the calibration."
    return None


def _fingerprint(frames: Frames) -> str | None:
    """A key that a change of container or calibration leaves alone: the loudest frames, and their measures."""
    if len(frames.rows) < 200:
        return None
    loudest = np.sort(np.argpartition(frames.level_db[frames.rows], -100)[-100:])
    return digest(
        frames.rows[loudest], *(frames.measures[name][loudest] for name in MEASURES if name in frames.measures)
    )
