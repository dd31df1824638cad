"""Known glottal pulses, and what a neck accelerometer and an airflow mask would record of them."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, field

import numpy as np

from vfml.signals.ambulatory.airflow import band
from vfml.signals.ambulatory.airway import Airway, Tissue, Walls
from vfml.signals.ambulatory.frames import PAPER_RATE_HZ
from vfml.signals.ambulatory.source import ArraySignal
from vfml.signals.ambulatory.synthesis import TOP_HARMONIC_SHARE
from vfml.signals.arrays import Float64s

ACC_FULL_SCALE_CM_PER_S2 = 2000.0
FLOW_FULL_SCALE_ML_PER_S = 4000.0
_PERIOD_POINTS = 4096
_FADE_S = 0.02


@dataclass(frozen=True)
class Pulses:
    """A steady train of Rosenberg pulses, whose closure is rounded off over ``return_s``."""

    f0_hz: float = 200.0
    ac_flow_ml_per_s: float = 200.0
    open_quotient: float = 0.65
    speed_quotient: float = 2.0
    return_s: float = 0.00015

    def period(self) -> Float64s:
        """One period of flow in mL/s, finely sampled."""
        phase = np.arange(_PERIOD_POINTS) / _PERIOD_POINTS
        closing = self.open_quotient / (1 + self.speed_quotient)
        rise = self.open_quotient - closing
        fall = np.cos(np.pi / 2 * np.clip((phase - rise) / closing, 0, 1))
        spectrum = np.fft.rfft(np.where(phase < rise, np.sin(np.pi / 2 * phase / rise) ** 2, fall))
        flow = np.fft.irfft(spectrum / (1 + 2j * np.pi * self.f0_hz * np.arange(len(spectrum)) * self.return_s))
        return np.asarray(flow * self.ac_flow_ml_per_s / np.ptp(flow))

    def truth(self, *, in_band: bool = True) -> tuple[float, float]:
        """AC flow in mL/s and MFDR in L/s², of the pulses as seen within the band or at full bandwidth."""
        spectrum = np.fft.rfft(self.period())
        hz = self.f0_hz * np.arange(len(spectrum), dtype=float)
        flow, slope = np.fft.irfft((band(hz) if in_band else 1) * np.array([spectrum, spectrum * 2j * np.pi * hz]))
        return float(np.ptp(flow)), float(-slope.min() / 1000)


def soft_to_loud(f0_hz: float) -> list[Pulses]:
    """The laboratory's three loudnesses. Pitch rises with them, as it does in people."""
    return [Pulses(0.93 * f0_hz, 120, 0.78), Pulses(f0_hz, 200, 0.65), Pulses(1.15 * f0_hz, 350, 0.55)]


@dataclass(frozen=True)
class Speaker:
    """A body to sound the pulses through. The default vowel is a woman's /ae/, as in the laboratory's "pae"."""

    q: tuple[float, ...] = (1.0, 1.0, 1.0, 1.0, 1.0)
    walls: Walls = field(default_factory=Walls)
    formants_hz: tuple[tuple[float, float], ...] = ((860, 90), (2050, 120), (2850, 180))
    """Frequency and bandwidth of each."""
    delay_s: float = 0.0005
    snr_db: float = 40.0

    @classmethod
    def draw(cls, rng: np.random.Generator, sex: str = "f") -> "Speaker":
        """A body unlike the model's: Q1 to Q3 from 0.5 to 3.3, and each wall constant off by up to 30%."""
        q = (*np.exp(rng.uniform(-0.7, 1.2, 3)), *rng.uniform(0.75, 1.15, 2))
        walls = Walls(*(Tissue(*(usual * rng.uniform(0.7, 1.3, 3))) for usual in np.array(astuple(Walls()))))
        return cls(q, walls, cls.formants_hz if sex == "f" else ((660, 70), (1720, 100), (2410, 150)))

    def record(
        self, vowels: Sequence[Pulses], *, duration_s: float = 1.0, rate_hz: int = PAPER_RATE_HZ, seed: int = 0
    ) -> tuple[ArraySignal, ArraySignal]:
        """Acceleration and oral airflow of one vowel after another, each followed by 0.25 s of silence."""
        rng, time_s = np.random.default_rng(seed), np.arange(round(duration_s * rate_hz)) / rate_hz
        fade = np.sin(np.pi / 2 * np.clip(np.minimum(time_s, time_s[::-1]) / _FADE_S, 0, 1)) ** 2
        poles = np.array([[2j * np.pi * centre - np.pi * width] for centre, width in self.formants_hz])  # (formants, 1)
        parts = []
        for vowel in vowels:
            hz = vowel.f0_hz * np.arange(1, int(TOP_HARMONIC_SHARE * rate_hz / vowel.f0_hz) + 1)
            s = 2j * np.pi * hz
            flow = 2 * np.fft.rfft(vowel.period())[1 : len(hz) + 1] / _PERIOD_POINTS  # each harmonic's amplitude
            tract = np.prod(abs(poles) ** 2 / ((s - poles) * (s - poles.conj())), axis=0) * np.exp(-s * self.delay_s)
            neck = 1 / Airway(hz, self.walls).inverse(self.q)
            harmonics = flow * np.array([neck / ACC_FULL_SCALE_CM_PER_S2, tract / FLOW_FULL_SCALE_ML_PER_S])
            sound = (harmonics @ np.exp(np.outer(s, time_s))).real * fade  # (2 channels, samples)
            parts += [sound, np.zeros((2, rate_hz // 4))]
        both = np.hstack(parts)
        both += both.std(axis=1, keepdims=True) * 10 ** (-self.snr_db / 20) * rng.normal(size=both.shape)
        return ArraySignal(both[0], rate_hz), ArraySignal(both[1], rate_hz)
