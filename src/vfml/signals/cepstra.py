"""Short-term LPC, LPC-cepstral and mel-cepstral coefficients, as Costa and colleagues (2008) define them."""

import numpy as np

from vfml.device import torch_device
from vfml.signals.arrays import Float32s, frames
from vfml.signals.voice.lpc import lpc
from vfml.signals.voice.pitch import LOUD_RANK, SOUNDING_RANGE_DB

FRAME_S = 0.02


def sounding_frames(samples: Float32s, *, rate_hz: int) -> Float32s:
    """Half-overlapping 20 ms Hamming frames, (frames, samples), less the pauses, at a level that ignores the gain."""
    size = round(FRAME_S * rate_hz)
    windowed = frames(samples - samples.mean(), size, size // 2) * np.hamming(size).astype(np.float32)
    energy = np.einsum("ij,ij->i", windowed, windowed)
    # Not the loudest frame, which may be a click; but not so far under it that a click's silence passes for sound.
    loud = max(np.sort(energy)[-min(LOUD_RANK, len(energy))], 1e-2 * energy.max())
    return windowed[energy > loud * 10 ** (-SOUNDING_RANGE_DB / 10)] / np.sqrt(loud or 1)


def predictors(windowed: Float32s, *, order: int = 12) -> np.ndarray:
    """The weights a1 to a_order with which earlier samples predict the next, (frames, order)."""
    return -lpc(windowed, order)[:, 1:]


def lpc_cepstra(windowed: Float32s, *, order: int = 12) -> np.ndarray:
    """c1 to c_order of the all-pole model's cepstrum, by the recursion of Atal (1974)."""
    weights = predictors(windowed, order=order)
    cepstra = weights.copy()
    for n in range(2, order + 1):
        cepstra[:, n - 1] += (cepstra[:, : n - 1] * weights[:, n - 2 :: -1]) @ (np.arange(1, n) / n)
    return cepstra


def mel_cepstra(
    windowed: Float32s, *, rate_hz: int, order: int = 12, bands: int = 30, top_hz: float | None = None
) -> np.ndarray:
    """c1 to c_order of the cosine transform of the log magnitude in triangular mel bands up to ``top_hz``."""
    import torch
    from torchaudio.transforms import MFCC

    # Zero-padding gives the narrow low bands several bins each.
    size = 2 ** (2 * windowed.shape[1] - 1).bit_length()
    bank = {"n_fft": size, "n_mels": bands, "f_max": top_hz, "power": 1.0, "center": False, "window_fn": torch.ones}
    device = torch_device(prefer_gpu=False)
    transform = MFCC(rate_hz, order + 1, log_mels=True, melkwargs=bank).to(device)
    blocks = torch.from_numpy(windowed).to(device).split(512)
    cepstra = [transform(torch.nn.functional.pad(block, (0, size - block.shape[1]))) for block in blocks]
    return torch.cat(cepstra)[:, 1:, 0].cpu().numpy()
