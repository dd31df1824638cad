"""What feature sets for vowels and speech share: one sample rate, quality checks and a fingerprint."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Self

import numpy as np

from vfml.datasets.audio import (
    AUDIO_SUFFIXES,
    RATE_LIMITS_HZ,
    WFDB_SUFFIXES,
    audio_blocks,
    probe_audio,
    read_audio,
    require_sound,
)
from vfml.datasets.cohort import Cohort, Recording
from vfml.errors import InputError, Unusable, require_number
from vfml.features.base import Extractor, Measured
from vfml.progress import say
from vfml.signals import enhance
from vfml.signals.arrays import Float32s
from vfml.signals.resampling import resample
from vfml.signals.voice.quality import clipped_percent, cutoff_hz, fingerprint, levels_dbfs, same_signal

CLIPPED_LIMIT_PERCENT = 0.1
QUIETEST_DBFS = -70.0
# Each recorder rolls off below its Nyquist frequency in its own way. Mixed rates share only what lies below that.
_SHARED_BAND = 0.8
# A cutoff that is too rare to show in this many recordings is too rare to separate the classes.
_SURVEYED, _SURVEY_FRAMES = 40, 2**17


@dataclass(frozen=True, kw_only=True)
class AudioExtractor(Extractor):
    """The base of feature sets for vowels and speech.

    A subclass is a frozen dataclass with a ``name``. It implements `analyse`, which gets one checked channel at the
    cohort's common rate, and `describe`.

    Parameters
    ----------
    rate_hz
        The common sample rate. By default, the highest that every recording can fill.
    band_hz
        The highest frequency kept. By default, half the common rate or as much of it as every recording can fill.
    channel
        Counted from 0, for recordings whose row names none.
    min_duration_s
        A study's length limit. Shorter recordings are excluded.
    clean
        Normalise, denoise and trim before measuring. Denoising lowers breath noise too, so it is off by default.

    Examples
    --------
    >>> import pandas as pd
    >>> @dataclass(frozen=True, kw_only=True)
    ... class Crest(AudioExtractor):
    ...     name = "crest"
    ...     def analyse(self, samples, rate_hz):
    ...         return Measured(pd.DataFrame({"crest": [abs(samples).max() / samples.std()]}))
    ...     def describe(self):
    ...         return "The crest factor was measured."
    >>> Crest().analyse(np.array([1.0, -1.0]), 8000).values.to_dict("records")
    [{'crest': 1.0}]
    """

    suffixes: ClassVar[tuple[str, ...]] = AUDIO_SUFFIXES
    highest_rate_hz: ClassVar[int] = RATE_LIMITS_HZ[1]
    """The common rate goes no higher than this, unless ``rate_hz`` says so."""
    shortest_s: ClassVar[float] = 0.2

    rate_hz: int | None = None
    band_hz: int | None = None
    channel: int = 0
    min_duration_s: float = 0.0
    clean: bool = False

    def __post_init__(self) -> None:
        low, high = round(RATE_LIMITS_HZ[0] * _SHARED_BAND), RATE_LIMITS_HZ[1]
        require_number("features.rate_hz", self.rate_hz, at_least=low, at_most=high, whole=True, optional=True)
        require_number("features.band_hz", self.band_hz, at_least=low / 2, at_most=high / 2, whole=True, optional=True)

    @abstractmethod
    def analyse(self, samples: Float32s, rate_hz: int) -> Measured:
        """The values, and any notes and details. Raise ``Unusable`` if there is nothing to measure."""

    def inspect(self, recording: Recording) -> None:
        path = self.sources(recording)[0]
        require_sound(path, probe_audio(path), channel=self._channel(recording))

    def settle(self, cohort: Cohort) -> Self:
        rates = {probe_audio(path).rate_hz for path in cohort.recordings["path"]}
        shared_hz = min(rates) if len(rates) == 1 else round(min(rates) * _SHARED_BAND)
        rate_hz = self.rate_hz or min(shared_hz, self.highest_rate_hz)
        band_hz = min(rate_hz // 2, shared_hz // 2, self.band_hz or rate_hz)
        if self.band_hz is None and len(rates) > 1:
            say(f"Sample rates run from {min(rates):,} to {max(rates):,} Hz. All are measured below {band_hz:,} Hz.")
        end_hz = self._uneven_cutoff_hz(cohort, 2 * band_hz) if self.band_hz is None and cohort.classes else None
        if end_hz:
            band_hz = round(end_hz * _SHARED_BAND)
            say(f"Some recordings hold no sound above {end_hz:,} Hz. All are measured below {band_hz:,} Hz.")
        if self.rate_hz is None and band_hz != rate_hz // 2:
            rate_hz = 2 * band_hz
        return replace(self, rate_hz=rate_hz, band_hz=band_hz)

    def _uneven_cutoff_hz(self, cohort: Cohort, rate_hz: int) -> int | None:
        """The lowest cutoff, if only some recordings have it. A header does not tell that a file was upsampled."""
        ids = cohort.recordings.index
        # At random, since a fixed stride could meet only one class.
        surveyed = np.random.default_rng(0).permutation(len(ids))[:_SURVEYED]
        ends_hz = []
        for recording in cohort.subset(ids[surveyed]).rows():
            path = self.sources(recording)[0]
            info = probe_audio(path)
            start = _leading(audio_blocks(path, info, channel=self._channel(recording), block_frames=_SURVEY_FRAMES))
            ends_hz.append(cutoff_hz(resample(start, info.rate_hz, rate_hz), rate_hz) or rate_hz // 2)
        lowest_hz = min(ends_hz)
        narrow = sum(end_hz * _SHARED_BAND <= lowest_hz for end_hz in ends_hz)
        return lowest_hz if 2 <= narrow < len(ends_hz) else None

    def sources(self, recording: Recording) -> list[Path]:
        path = recording.path
        if path is None:
            raise InputError(f"features={self.name} needs audio files, and this cohort has none. Choose another set.")
        return [path.with_suffix(suffix) for suffix in WFDB_SUFFIXES] if path.suffix in WFDB_SUFFIXES else [path]

    def measure(self, recording: Recording) -> Measured:
        samples, native_hz = self._read(recording)
        rate_hz = self.rate_hz or min(native_hz, self.highest_rate_hz)
        # Passing through this rate cuts the band off.
        narrow_hz = rate_hz if self.band_hz in (None, rate_hz // 2) else 2 * self.band_hz
        if native_hz < narrow_hz:
            raise Unusable(
                f"recorded at a sample rate below the {narrow_hz} Hz that these features were set up for; "
                "train with a lower features.rate_hz to use it"
            )
        if len(samples) < self.min_duration_s * native_hz:
            raise Unusable(f"shorter than {self.min_duration_s:g} s (features.min_duration_s)")
        if len(samples) < self.shortest_s * native_hz:
            raise Unusable(f"shorter than {self.shortest_s:g} s")
        level_dbfs, loudest_dbfs = levels_dbfs(samples, native_hz)
        if loudest_dbfs < QUIETEST_DBFS:
            raise Unusable(f"nearly silent: its loudest 0.2 s is below {QUIETEST_DBFS:g} dBFS")
        common = resample(resample(samples, native_hz, narrow_hz), narrow_hz, rate_hz)
        if self.clean:
            common = enhance.clean(common, rate_hz=rate_hz)
            if len(common) < self.shortest_s * rate_hz:
                raise Unusable(f"shorter than {self.shortest_s:g} s once its blanks are trimmed")
        measured = self.analyse(common, rate_hz)
        facts = {
            "sample_rate_hz": float(native_hz),
            "duration_s": len(samples) / native_hz,
            "level_dbfs": level_dbfs,
            "clipped_percent": clipped_percent(samples),
        }
        notes = tuple(measured.notes)
        if facts["clipped_percent"] > CLIPPED_LIMIT_PERCENT:
            notes += ("clipped, which distorts shimmer, noise and spectral measures",)
        return replace(measured, facts=facts | dict(measured.facts), fingerprint=fingerprint(samples), notes=notes)

    def confirms_copy(self, first: Recording, second: Recording) -> bool:
        """Whether two recordings with one fingerprint hold the same signal, but for gain and rounding."""
        return same_signal(self._read(first)[0], self._read(second)[0])

    def describe_rate(self) -> str:
        """A sentence for ``describe``."""
        if self.rate_hz is None or self.band_hz is None:
            return ""
        narrowed = f" and limited to {self.band_hz:,} Hz" if self.band_hz < self.rate_hz // 2 else ""
        brought = f"All recordings were brought to a sample rate of {self.rate_hz:,} Hz{narrowed}."
        cleaned = "They were peak-normalised, denoised with logMMSE, and trimmed of blanks over 350 ms at either end."
        return f"{brought} {cleaned}" if self.clean else brought

    def _channel(self, recording: Recording) -> int:
        return self.channel if recording.channel is None else recording.channel

    def _read(self, recording: Recording) -> tuple[Float32s, int]:
        return read_audio(self.sources(recording)[0], channel=self._channel(recording))


def _leading(blocks: Iterator[Float32s]) -> Float32s:
    """The start of a recording: as many blocks as hold `_SURVEY_FRAMES`."""
    kept, count = [np.zeros(0, np.float32)], 0
    for block in blocks:
        kept.append(block)
        count += len(block)
        if count >= _SURVEY_FRAMES:
            break
    return np.concatenate(kept)
