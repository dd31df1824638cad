"""Audio files that soundfile cannot write."""

import struct

import numpy as np


def as_int16(samples):
    return np.round(np.asarray(samples) * 32767).astype("<i2")


def write_nsp(path, samples, rate_hz):
    """A Kay CSL file from 16-bit samples."""
    header = struct.pack("<20sIIhh", b"Jan 01 00:00:00 2000", rate_hz, len(samples), np.abs(samples).max(), -1)
    chunks = b"".join(
        name + struct.pack("<I", len(body)) + body for name, body in ((b"HEDR", header), (b"SDA_", samples.tobytes()))
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"FORMDS16" + struct.pack("<I", len(chunks)) + chunks)
    return path


def write_wfdb(path, samples, rate_hz, gain=3e9, baseline=-260_000_000):
    """A 32-bit record as VOICED has them."""
    np.round(np.asarray(samples, float) * gain + baseline).astype("<i4").tofile(path)
    header = f"{path.stem} 1 {rate_hz} {len(samples)}\n{path.name} 32 {gain}({baseline})/NU 0 0 0 0 0 voice\n#note\n"
    path.with_suffix(".hea").write_text(header)
    return path


def write_encoded(path, samples, rate_hz, codec, **options):
    import av

    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, rate=rate_hz, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.asarray(samples, np.float32)[None], format="flt", layout="mono")
        frame.rate = rate_hz
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return path
