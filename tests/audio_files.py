"""Audio files that soundfile cannot write."""

import struct

import numpy as np


def as_int16(samples):
    return np.round(np.asarray(samples) * 32767).astype("<i2")


def chunk(name, body):
    return name + struct.pack("<I", len(body)) + body + bytes(len(body) % 2)


def write_nsp(path, samples, rate_hz, *, name=b"SDA_", before=b"", after=b""):
    """A Kay CSL file from 16-bit samples, with any other chunks before and after theirs."""
    header = struct.pack("<20sIIhh", b"Jan 01 00:00:00 2000", rate_hz, len(samples), 32767, -1)
    chunks = chunk(b"HEDR", header) + before + chunk(name, samples.tobytes()) + after
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"FORMDS16" + struct.pack("<I", len(chunks)) + chunks)
    return path


def write_wfdb(path, samples, rate_hz, gain=3e9, baseline=-260_000_000):
    """A 32-bit record as VOICED has them."""
    np.round(np.asarray(samples, float) * gain + baseline).astype("<i4").tofile(path)
    header = f"{path.stem} 1 {rate_hz} {len(samples)}\n{path.name} 32 {gain}({baseline})/NU 0 0 0 0 0 voice\n#note\n"
    path.with_suffix(".hea").write_text(header)
    return path


def write_encoded(path, samples, rate_hz, codec, *, codec_options=None, video=False, **options):
    """A sound file from FFmpeg; with ``video``, one that also has a picture."""
    import av

    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, rate=rate_hz, layout="mono", options=codec_options or {})
        if video:
            pictures = container.add_stream("mpeg4", rate=25, width=32, height=32)
            picture = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8), "rgb24")
            container.mux([*pictures.encode(picture), *pictures.encode(None)])
        frame = av.AudioFrame.from_ndarray(np.asarray(samples, np.float32)[None], format="flt", layout="mono")
        frame.rate, frame.pts = rate_hz, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return path
