"""A sustained vowel with known jitter, shimmer, noise and tremor, for tests and simulations."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vfml.signals.arrays import Float32s, Float64s, Floats

FORMANTS_A_HZ = (750.0, 1250.0, 2650.0, 3500.0, 4500.0)
_BANDWIDTHS_HZ = (130.0, 150.0, 200.0, 280.0, 350.0)
# The source is drawn this much finer than the output, so that cycles start between samples.
_OVERSAMPLING = 8


@dataclass(frozen=True)
class Vowel:
    """A source-filter vowel: Rosenberg's glottal pulses through formant resonators.

    `jitter_percent` and `shimmer_percent` are the mean absolute change of period and amplitude
    between neighbouring cycles. `hnr_db` is the power of the pulses over that of the aspiration
    noise. Tremor modulates f0 and amplitude by the given peak percentages, and
    `subharmonic_percent` makes every other cycle that much weaker.

    >>> Vowel(f0_hz=200, jitter_percent=1, duration_s=0.5).render(16_000, seed=0).shape
    (8000,)
    """

    f0_hz: float = 120.0
    duration_s: float = 1.0
    jitter_percent: float = 0.0
    shimmer_percent: float = 0.0
    hnr_db: float = np.inf
    tremor_hz: float = 5.0
    tremor_percent: float = 0.0
    amplitude_tremor_percent: float = 0.0
    subharmonic_percent: float = 0.0
    open_quotient: float = 0.6
    formants_hz: tuple[float, ...] = FORMANTS_A_HZ
    peak: float = 0.5

    def render(self, rate_hz: int, seed: int | np.random.Generator | None = None) -> Float32s:
        """The samples, with full scale at 1."""
        from scipy.fft import irfft, next_fast_len, rfft

        rng = np.random.default_rng(seed)
        n = round(self.duration_s * rate_hz)
        size = next_fast_len(n + rate_hz // 10, real=True)
        source = self._flow_derivative(rate_hz * _OVERSAMPLING, n * _OVERSAMPLING, rng)
        frequency_hz = np.fft.rfftfreq(size, 1 / rate_hz)
        tract = self._tract(frequency_hz)
        voice = irfft(rfft(source, size * _OVERSAMPLING)[: len(tract)] * tract, size)[:n]
        noise = irfft(rfft(rng.standard_normal(size)) * tract, size)[:n]
        mixed = voice / voice.std() + noise / noise.std() * 10 ** (-self.hnr_db / 20)
        return np.asarray(mixed * self.peak / np.abs(mixed).max(), dtype=np.float32)

    def _flow_derivative(self, rate_hz: int, n: int, rng: np.random.Generator) -> Float64s:
        count = int(1.5 * self.duration_s * self.f0_hz) + 4
        tremor = np.sin(2 * np.pi * self.tremor_hz * np.arange(count) / self.f0_hz)
        periods_s = _perturbed(count, self.jitter_percent, rng) / self.f0_hz
        periods_s /= 1 + self.tremor_percent / 100 * tremor
        amplitudes = _perturbed(count, self.shimmer_percent, rng)
        amplitudes *= 1 + self.amplitude_tremor_percent / 100 * tremor
        amplitudes[::2] *= 1 - self.subharmonic_percent / 100
        # Pulses keep one shape and end at the closures, which carry the planted periods.
        closures_s = np.cumsum(periods_s)
        time_s = np.arange(n) / rate_hz
        cycle = np.searchsorted(closures_s, time_s).clip(max=count - 1)
        phase = 1 - (closures_s[cycle] - time_s) * self.f0_hz / self.open_quotient
        flow = np.where((phase > 0) & (phase <= 1), phase**2 - phase**3, 0.0)
        return np.diff(flow * amplitudes[cycle], prepend=0.0)

    def _tract(self, frequency_hz: Floats) -> NDArray[np.complex128]:
        s = 1j * frequency_hz  # Laplace's variable, in Hz
        response = np.ones_like(s)
        for centre_hz, bandwidth_hz in zip(self.formants_hz, _BANDWIDTHS_HZ, strict=False):
            response *= centre_hz**2 / (s**2 + bandwidth_hz * s + centre_hz**2)
        return response


def _perturbed(count: int, percent: float, rng: np.random.Generator) -> Float64s:
    """Factors around 1 whose neighbours differ by `percent` on average."""
    noise = rng.standard_normal(count)
    return np.maximum(1 + noise * percent / 100 / np.abs(np.diff(noise)).mean(), 0.2)
