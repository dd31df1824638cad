"""Cleaning of recordings made outside the clinic: level, noise and blanks."""

import numpy as np

from vfml.signals.arrays import Float32s, Floats, frames

_HOP_S = 0.01
_NOISE_FRAMES = 12  # 120 ms
_SNR_MEMORY = 0.98  # the last frame's weight in the a priori SNR
_NOISE_MEMORY = 0.98  # the old noise spectrum's weight in a pause
_LEAST_SNR = 10 ** (-25 / 10)
_PAUSE_LOG_LIKELIHOOD = 0.15  # a frame with a lower mean log likelihood ratio is a pause


def normalize_peak(signal: Floats, *, headroom_db: float = 0.1) -> Floats:
    """Scale a signal so that its peak lies `headroom_db` under full scale. Silence is kept."""
    peak = np.abs(signal).max(initial=0.0)
    return signal * float(10 ** (-headroom_db / 20) / peak) if peak else signal


def log_mmse(signal: Floats, *, rate_hz: float, pause_depth_db: float = 10.0) -> Floats:
    """Suppress steady noise with the log-spectral amplitude estimator (Ephraim and Malah, 1985).

    Frames are 20 ms long and half overlap. The a priori SNR is decision-directed, with a floor of
    -25 dB. The noise spectrum starts as that of the quietest 120 ms, and follows the frames that
    a likelihood ratio test calls pauses.

    The usual start, the first 120 ms, takes the voice for noise when a file begins in speech.
    For the same reason a signal is returned unchanged if its quietest 120 ms lie less than
    `pause_depth_db` under its loud frames, as in a vowel cut from its middle.

    Returns a signal of the same length and type, with no delay.
    """
    from scipy.special import exp1

    hop = round(_HOP_S * rate_hz)
    if len(signal) < 2 * _NOISE_FRAMES * hop:
        return signal
    padded = np.pad(signal, (hop, hop + -len(signal) % hop))
    # Its square sums to one at half overlap, so a gain of one returns the input.
    window = np.sin(np.pi * (np.arange(2 * hop) + 0.5) / (2 * hop))
    spectra = np.fft.rfft(frames(padded, 2 * hop, hop) * window)
    power = spectra.real**2 + spectra.imag**2
    noise = _quietest_spectrum(power[1:-2], pause_depth_db)  # the outer frames hold padding
    if noise is None:
        return signal

    speech = noise
    for spectrum, observed in zip(spectra, power, strict=True):
        posterior = np.maximum(observed / noise, 1e-10)
        prior = _SNR_MEMORY * speech / noise + (1 - _SNR_MEMORY) * np.maximum(posterior - 1, 0)
        prior = np.maximum(prior, _LEAST_SNR)
        wiener = prior / (1 + prior)
        evidence = wiener * posterior
        if observed.any() and np.mean(evidence - np.log1p(prior)) < _PAUSE_LOG_LIKELIHOOD:
            noise = _NOISE_MEMORY * noise + (1 - _NOISE_MEMORY) * observed
        gain = np.minimum(wiener * np.exp(0.5 * exp1(evidence)), 1.0)
        speech = gain**2 * observed
        spectrum *= gain

    pieces = np.fft.irfft(spectra, 2 * hop) * window
    return (pieces[:-1, hop:] + pieces[1:, :hop]).ravel()[: len(signal)].astype(signal.dtype)


def _quietest_spectrum(power: Floats, pause_depth_db: float) -> Floats | None:
    """The mean of the quietest rows of `power` (frames, bins), or None if they are no pause."""
    energy = power.sum(axis=1)
    # Codecs pad with digital silence, which says nothing about the room.
    audible = np.flatnonzero(energy > 1e-10 * energy.max())
    if len(audible) < _NOISE_FRAMES:
        return None
    quietest = audible[np.argsort(energy[audible], kind="stable")[:_NOISE_FRAMES]]
    loud = np.percentile(energy[audible], 90)
    if energy[quietest].mean() > loud * 10 ** (-pause_depth_db / 10):
        return None
    noise = power[quietest].mean(axis=0)
    return np.maximum(noise, 1e-8 * noise.mean())


def trim_blanks(signal: Floats, *, rate_hz: float, longer_than_s: float = 0.35, depth_db: float = 35.0) -> Floats:
    """Cut the blank off each end of a signal where it lasts more than `longer_than_s`.

    A blank is a run of 10 ms frames that lie `depth_db` or more under the loudest frame.
    """
    hop = round(_HOP_S * rate_hz)
    energy = np.square(signal[: len(signal) // hop * hop]).reshape(-1, hop).sum(axis=1)
    sounding = np.flatnonzero(energy > energy.max(initial=0.0) * 10 ** (-depth_db / 10))
    if not len(sounding):
        return signal
    start, stop = sounding[0] * hop, (sounding[-1] + 1) * hop
    limit = longer_than_s * rate_hz
    start = start if start > limit else 0
    stop = stop if len(signal) - stop > limit else len(signal)
    return signal[start:stop]


def clean(signal: Floats, *, rate_hz: float) -> Float32s:
    """The chain of Fagherazzi and colleagues (2022): normalise the peak, suppress noise, trim long blanks."""
    denoised = log_mmse(normalize_peak(signal - signal.mean()), rate_hz=rate_hz)
    return np.clip(trim_blanks(denoised, rate_hz=rate_hz), -1, 1, dtype=np.float32)
