import struct

import numpy as np
import pytest
import soundfile
from audio_files import as_int16, write_encoded, write_nsp, write_wfdb
from hypothesis import given
from hypothesis import strategies as st

from vfml.datasets import audio
from vfml.datasets.audio import audio_blocks, probe_audio, read_audio, require_sound
from vfml.errors import InputError

RATE = 16_000
TONE = 0.5 * np.sin(2 * np.pi * 440 * np.arange(2 * RATE) / RATE)
EXACT = as_int16(TONE) / np.float32(32768)


def write(folder, kind):
    if kind == "nsp":
        return write_nsp(folder / "a.nsp", as_int16(TONE), RATE)
    if kind == "wfdb":
        return write_wfdb(folder / "a.dat", EXACT, RATE)
    if kind == "m4a":
        return write_encoded(folder / "a.m4a", TONE, RATE, "aac", movflags="faststart")
    container, subtype = kind.split("/")
    soundfile.write(folder / "a.wav", EXACT, RATE, subtype, format=container)
    return folder / "a.wav"


LOSSLESS = ["WAV/PCM_16", "WAV/PCM_24", "WAV/PCM_32", "WAV/FLOAT", "WAV/DOUBLE", "WAVEX/PCM_24", "RF64/PCM_16"]
LOSSLESS += ["W64/PCM_16", "AIFF/PCM_16", "FLAC/PCM_16", "FLAC/PCM_24", "nsp", "wfdb"]


@pytest.mark.parametrize("kind", LOSSLESS)
def test_lossless_formats_give_the_samples_that_were_written(tmp_path, kind):
    samples, rate_hz = read_audio(write(tmp_path, kind))
    assert (rate_hz, samples.dtype) == (RATE, np.float32)
    np.testing.assert_allclose(samples, EXACT, atol=1e-9)


@pytest.mark.parametrize("kind", ["WAV/PCM_U8", "WAV/ULAW", "WAV/IMA_ADPCM", "WAV/GSM610", "OGG/VORBIS", "m4a"])
def test_lossy_formats_keep_the_tone(tmp_path, kind):
    samples, rate_hz = read_audio(write(tmp_path, kind))
    assert np.abs(np.fft.rfft(samples[:rate_hz])).argmax() == 440
    assert samples[2000:-2000].std() == pytest.approx(TONE.std(), rel=0.1)


def test_a_browser_recording_that_states_no_length(tmp_path):
    path = write_encoded(tmp_path / "a.webm", np.repeat(TONE, 3), 48_000, "libopus", live="1")
    assert probe_audio(path).duration_s == pytest.approx(2, abs=0.05)
    assert len(read_audio(path)[0]) == pytest.approx(96_000, rel=0.02)


@pytest.mark.parametrize("kind", [*LOSSLESS, "m4a"])
def test_a_truncated_file_is_refused_from_its_header(tmp_path, kind):
    path = write(tmp_path, kind)
    probe_audio(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match=rf"{path.name}: the file is truncated"):
        probe_audio(path)


def test_a_streamed_wav_with_a_placeholder_length_is_not_truncated(tmp_path):
    path = write(tmp_path, "WAV/PCM_16")
    content = bytearray(path.read_bytes())
    content[4:8] = content[40:44] = struct.pack("<I", 0xFFFFFFFF)
    path.write_bytes(content)
    np.testing.assert_array_equal(read_audio(path)[0], EXACT)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("absent.wav", None, "no such file"),
        ("empty.wav", b"", "empty"),
        ("notes.wav", b"subject,label\n" * 99, "not audio"),
        ("list.m4a", b"ffconcat version 1.0\nfile a.wav\n", "not audio"),
        ("alone.dat", bytes(400), "alone.hea"),
    ],
)
def test_files_that_hold_no_audio(tmp_path, name, content, message):
    write(tmp_path, "WAV/PCM_16")
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        read_audio(tmp_path / name)


@given(
    kind=st.sampled_from(["WAV/PCM_16", "FLAC/PCM_16", "nsp", "m4a"]), at=st.integers(0, 90), junk=st.binary(min_size=1)
)
def test_a_damaged_header_gives_samples_or_an_input_error(tmp_path_factory, kind, at, junk):
    path = write(tmp_path_factory.mktemp("damaged"), kind)
    content = path.read_bytes()
    path.write_bytes(content[:at] + junk + content[at + len(junk) :])
    try:
        assert np.isfinite(read_audio(path)[0]).all()
    except InputError as error:
        assert path.name in str(error)


def test_limits_and_samples_that_are_not_numbers(tmp_path):
    with pytest.raises(InputError, match="Cut it into shorter files"):
        probe_audio(write(tmp_path, "WAV/PCM_16"), max_duration_s=1)
    soundfile.write(tmp_path / "slow.wav", TONE, 1000)
    with pytest.raises(InputError, match="1000 Hz"):
        probe_audio(tmp_path / "slow.wav")
    soundfile.write(tmp_path / "nan.wav", np.append(TONE, np.nan), RATE, "FLOAT")
    with pytest.raises(InputError, match="NaN"):
        read_audio(tmp_path / "nan.wav")


def test_channels_are_chosen_and_never_mixed(tmp_path):
    soundfile.write(path := tmp_path / "two.wav", np.column_stack([np.full(len(TONE), 0.25), EXACT]), RATE)
    np.testing.assert_array_equal(read_audio(path, channel=1)[0], EXACT)
    require_sound(path, probe_audio(path), channel=1)
    with pytest.raises(InputError, match="channel 0 of 2 is silent"):
        require_sound(path, probe_audio(path))
    with pytest.raises(InputError, match="no channel 2"):
        read_audio(path, channel=2)


def test_the_silence_check_stops_at_the_first_sound(tmp_path, monkeypatch):
    soundfile.write(path := tmp_path / "day.wav", np.concatenate([np.zeros(RATE), np.tile(TONE, 30)]), RATE)
    read = []

    def counting(*args, **options):
        for block in audio_blocks(*args, **options):
            read.append(len(block))
            yield block

    monkeypatch.setattr(audio, "audio_blocks", counting)
    require_sound(path, probe_audio(path))
    assert RATE < sum(read) < 2 * RATE


def test_resampling_keeps_the_band_and_drops_what_would_alias(tmp_path):
    high = 0.3 * np.sin(2 * np.pi * 5000 * np.arange(len(TONE)) / RATE)
    soundfile.write(tmp_path / "a.wav", TONE + high, RATE, "FLOAT")
    samples, rate_hz = read_audio(tmp_path / "a.wav", rate_hz=8000)
    assert rate_hz == 8000
    np.testing.assert_allclose(samples[400:-400], TONE[::2][400:-400], atol=1e-4)


def test_a_real_nsp_file_is_read_bit_for_bit(data):
    path = data / "formats" / "1580-a_n.nsp"
    content = path.read_bytes()
    samples, rate_hz = read_audio(path)
    assert rate_hz == 50_000
    np.testing.assert_array_equal(samples * 32768, np.frombuffer(content[content.index(b"SDA_") + 8 :], "<i2"))
