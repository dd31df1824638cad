"""A neck-accelerometer waveform that follows given frames. Any stretch can be rendered without the rest."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from vfml.signals.ambulatory.frames import PAPER_RATE_HZ, Frames, SplLine
from vfml.signals.ambulatory.periodicity import Floats, kernel
from vfml.signals.ambulatory.source import FRAMES_PER_S
from vfml.signals.ambulatory.spectrum import LH_SPLIT_HZ

TABLE_SIZE = 2048
TILTS_DB_PER_OCTAVE = np.arange(-36, -3)
MOST_HARMONICS = 24
NOISE_SIZE = 2**20
SENSOR_NOISE_STEPS = 0.8
RAMP_SAMPLES = 60
# Noise below the fundamental lowers the autocorrelation peak, and leaves the harmonics and CPP alone.
RUMBLE_HZ = (30, 50)


@cache
def _tables() -> tuple[Floats, NDArray[np.float64], Floats, NDArray[np.int16]]:
    """One period of harmonics 2..n for each tilt and n, with their summed powers; breath and rumble; sensor noise."""
    k = np.arange(1, MOST_HARMONICS + 1)
    amplitudes = (k > 1) * 10 ** (TILTS_DB_PER_OCTAVE[:, None] * np.log2(k / 2) / 20)
    waves = np.sin(2 * np.pi * k[:, None] * np.arange(TABLE_SIZE) / TABLE_SIZE).astype(np.float32)
    periods = np.cumsum(amplitudes[..., None].astype(np.float32) * waves, axis=1)
    periods[:, 0] = waves[0]  # the place of "no overtones" holds the fundamental
    noise = np.random.default_rng(0).standard_normal(NOISE_SIZE, np.float32)
    floor = np.rint(SENSOR_NOISE_STEPS * noise).astype(np.int16)
    hz = np.fft.rfftfreq(NOISE_SIZE, 1 / PAPER_RATE_HZ)
    rumble = np.fft.irfft(np.fft.rfft(noise) * ((hz > RUMBLE_HZ[0]) & (hz < RUMBLE_HZ[1])))
    noises = np.stack([noise, rumble / rumble.std()]).astype(np.float32)
    return periods.reshape(-1, TABLE_SIZE), np.cumsum(amplitudes**2 / 2, axis=1), noises, floor


@kernel
def _add_voice(plan: NDArray[np.float64], periods: Floats, noise: Floats, origin: int, out: NDArray[np.int16]) -> None:
    for row in range(plan.shape[0]):
        p = plan[row]
        start, n, overtones = int(p[0]) - origin, int(p[1]), periods[int(p[2])]
        breath, rumble = noise[0, int(p[3]) :], noise[1, int(p[3]) :]
        phase, step, bend, gain, swell = p[4], p[5], (p[6] - p[5]) / n, p[7], (p[8] - p[7]) / n
        first, hiss, rough, onset, offset = p[9], p[10], p[11], p[12], p[13]
        for i in range(-start if start < 0 else 0, n if start + n < out.size else out.size - start):
            at = int((phase + i * (step + 0.5 * bend * i)) * TABLE_SIZE) & (TABLE_SIZE - 1)
            value = (gain + swell * i) * (first * periods[0, at] + overtones[at] + hiss * breath[i] + rough * rumble[i])
            if i < RAMP_SAMPLES and onset:
                value *= i / RAMP_SAMPLES
            if n - i < RAMP_SAMPLES and offset:
                value *= (n - i) / RAMP_SAMPLES
            value += out[start + i]
            out[start + i] = np.rint(32767.0 if value > 32767 else -32767.0 if value < -32767 else value)


class SyntheticNeck:
    """16-bit samples at 11,025 Hz with the measures of ``frames``, over sensor noise. CPP follows from the rest."""

    rate_hz = PAPER_RATE_HZ

    def __init__(self, frames: Frames, spl: SplLine, rng: np.random.Generator) -> None:
        self.n_samples = len(frames) * self.rate_hz // FRAMES_PER_S
        self._noise_offset = int(rng.integers(NOISE_SIZE))
        rows, voiced = np.flatnonzero(frames.voiced), {k: v.astype(float) for k, v in frames.of_voiced().items()}
        self._starts, self._stops = (edge * self.rate_hz // FRAMES_PER_S for edge in (rows, rows + 1))
        onset, offset = np.diff(rows, prepend=-2) > 1, np.diff(rows, append=-2) != 1

        def at_edges(values: NDArray[np.float64]) -> tuple[NDArray[np.float64], ...]:
            """Values at each frame's start and end, halfway to its neighbours within a syllable."""
            before, after = np.where(onset, values, np.roll(values, 1)), np.where(offset, values, np.roll(values, -1))
            return (before + values) / 2, (values + after) / 2

        # The overtones' own slope, such that a line through all of the first eight harmonics has the wanted one.
        f0_hz, h1_h2_db = voiced["f0_hz"], voiced["h1_h2_db"]
        slope = (voiced["tilt_db_per_octave"] + 0.265 * h1_h2_db) / 0.735
        tilt = np.clip(np.rint(slope - TILTS_DB_PER_OCTAVE[0]), 0, len(TILTS_DB_PER_OCTAVE) - 1).astype(int)
        top = np.minimum(0.47 * self.rate_hz // f0_hz, MOST_HARMONICS).astype(int) - 1
        powers, first = _tables()[1], 10 ** (h1_h2_db / 20)
        power = first**2 / 2 + powers[tilt, top]
        likeness = voiced["acf_peak"] / (1 - FRAMES_PER_S / f0_hz)
        contrast = np.maximum(likeness - np.cos(np.pi * sum(RUMBLE_HZ) / f0_hz), 1e-3)
        rough = np.sqrt(power * np.clip((1 - likeness) / contrast, 0, 0.6))
        power += rough**2
        above = powers[tilt, top] - powers[tilt, np.minimum((LH_SPLIT_HZ // f0_hz).astype(int) - 1, top)]
        allowed = power * 10 ** (-voiced["lh_ratio_db"] / 10)
        hiss = np.sqrt(np.maximum(allowed - above, 0.1 * allowed) / (1 - 2 * LH_SPLIT_HZ / self.rate_hz))
        gains = [
            2**15 * 10 ** ((db - spl.offset_db) / spl.slope / 20) / power**0.5 for db in at_edges(voiced["spl_db"])
        ]
        steps, sizes = at_edges(f0_hz / self.rate_hz), self._stops - self._starts
        turns = sizes * (steps[0] + steps[1]) / 2
        breath = rng.integers(NOISE_SIZE - self.rate_hz, size=len(rows))
        where = [self._starts, sizes, tilt * MOST_HARMONICS + top, breath]
        phases = (np.cumsum(turns) - turns) % 1
        self._plan = np.column_stack([*where, phases, *steps, *gains, first, hiss, rough, onset, offset])

    def read(self, start: int, stop: int) -> NDArray[np.int16]:
        periods, _, noise, floor = _tables()
        first = (start + self._noise_offset) % NOISE_SIZE
        whole, rest = divmod(first + stop - start, NOISE_SIZE)
        pieces = [floor] * whole + [floor[:rest]]
        out = np.concatenate([pieces[0][first:], *pieces[1:]])
        within = slice(np.searchsorted(self._stops, start, "right"), np.searchsorted(self._starts, stop))
        _add_voice(self._plan[within], periods, noise, start, out)
        return out
