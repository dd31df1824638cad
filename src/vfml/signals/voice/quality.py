"""Facts about a recording that say nothing of the voice: level, clipping, bandwidth and identity."""

from math import ceil, log10

import numpy as np

from vfml.signals.arrays import Float32s, Floats, frames, without_mean

_LOUD_STEPS, _LOUD_STEP_S = 10, 0.02
STEP_HZ, _BINS_PER_STEP, LOWEST_CUTOFF_HZ = 250, 5, 3000
# Over 750 Hz. Real vowels fall by up to about 25 dB, and upsampled ones by 30 to 80 dB.
CLIFF_DB, _CLIFF_STEPS = 30.0, 3
_SKETCH_BITS, _SKETCH_SAMPLES = 32, 2**12
# Rounding to 16 bits, with dither, leaves an error of half a step.
_ROUNDING = 2.0**-15
# Fingerprints are stored with runs. Unlike a random generator's, this sequence is the same in every release.
_SKETCH_WEIGHTS = np.sin(np.arange(_SKETCH_SAMPLES, dtype=np.float64) ** 2).astype(np.float32)


def levels_dbfs(samples: Float32s, rate_hz: int) -> tuple[float, float]:
    """The RMS level about the mean, and the level exceeded for 0.2 s in all, which a click does not raise."""
    size = min(round(_LOUD_STEP_S * rate_hz), len(samples))
    steps = frames(without_mean(samples), size, size)
    power = np.sort(np.vecdot(steps, steps)).astype(np.float64) / size + 1e-30
    return 10 * log10(power.sum() / len(power)), 10 * log10(power[-min(_LOUD_STEPS, len(power))])


def clipped_percent(samples: Float32s) -> float:
    """The share of samples that continue a flat top. It also finds clipping that was later turned down."""
    low, high = samples.min(), samples.max()
    margin = (high - low) * 1e-4
    flat = sum(np.count_nonzero(at[1:] & at[:-1]) for at in (samples >= high - margin, samples <= low + margin))
    # The highest peak of any smooth wave is flat for a few samples.
    return 100 * float(flat) / len(samples) if flat > 8 else 0.0


def cutoff_hz(samples: Float32s, rate_hz: int) -> int | None:
    """Where the spectrum ends in a cliff, as after upsampling or a telephone line. No voice falls that steeply."""
    size = round(rate_hz * _BINS_PER_STEP / STEP_HZ)
    steps = int(0.9 * rate_hz / 2 / STEP_HZ)
    first = LOWEST_CUTOFF_HZ // STEP_HZ - 2  # a cutoff is placed two steps after the top of its cliff
    if len(samples) < size or steps <= first + 2 * _CLIFF_STEPS:
        return None
    power = (np.abs(np.fft.rfft(frames(samples, size, size) * np.kaiser(size, 12))) ** 2).sum(axis=0)
    power = power[: steps * _BINS_PER_STEP].reshape(steps, -1).sum(axis=1)
    level_db = 10 * np.log10(power + power.max() * 1e-12 + 1e-30)
    fall_db = cliffs_db(level_db)[0][first : -2 * _CLIFF_STEPS]
    return LOWEST_CUTOFF_HZ + int(fall_db.argmax()) * STEP_HZ if fall_db.max() > CLIFF_DB else None


def cliffs_db(level_db: Floats) -> tuple[Floats, Floats]:
    """For each step of a spectrum: how far it falls for good within the next 750 Hz, and to what level."""
    highest_beyond_db = np.maximum.accumulate(level_db[::-1])[::-1]
    steps = np.arange(len(level_db))
    foot_db = highest_beyond_db.take(steps + _CLIFF_STEPS, mode="clip")
    further_db = highest_beyond_db.take(steps + 2 * _CLIFF_STEPS, mode="clip")
    # A cliff ends in a floor, while the slope above a last formant goes on.
    return (level_db - foot_db) - (foot_db - further_db), foot_db


def fingerprint(samples: Float32s) -> str:
    """A key that survives another container, bit depth or gain: the length, and the signs of random projections.

    Signals that are merely alike can share it, so confirm a match with ``same_signal``.
    """
    spread = samples[:: ceil(len(samples) / _SKETCH_SAMPLES)]
    spread = spread[: len(spread) // _SKETCH_BITS * _SKETCH_BITS]
    sketch = ((spread - spread.mean()) * _SKETCH_WEIGHTS[: len(spread)]).reshape(-1, _SKETCH_BITS).sum(axis=0)
    return f"{len(samples)}-{np.packbits(sketch > 0).tobytes().hex()}"


def same_signal(first: Float32s, second: Float32s) -> bool:
    """Whether one is the other at another gain, to within the rounding of 16-bit audio."""
    if len(first) != len(second):
        return False
    quiet, loud = sorted((x - x.mean(dtype=np.float64) for x in (first, second)), key=np.var)
    rest = quiet - loud * (quiet @ loud) / (loud @ loud + 1e-60)
    return bool(rest.std() <= min(_ROUNDING, 0.05 * quiet.std()))
