import struct

import numpy as np
import pytest
import soundfile
from audio_files import as_int16, chunk, write_encoded, write_nsp, write_wfdb
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from vfml.datasets import audio
from vfml.datasets.audio import audio_blocks, probe_audio, read_audio, require_sound
from vfml.datasets.stream import FileSignal, open_signal
from vfml.errors import InputError

RATE = 16_000
TONE = 0.5 * np.sin(2 * np.pi * 440 * np.arange(2 * RATE) / RATE)
EXACT = as_int16(TONE) / np.float32(32768)


# By suffix: the codec and the options with which FFmpeg writes, and the container and encoding that we report.
ENCODED = {
    "m4a": ("aac", {"movflags": "faststart"}, "MP4/AAC"),
    "3gp": ("aac", {"movflags": "faststart"}, "MP4/AAC"),
    "mov": ("alac", {"movflags": "faststart"}, "MP4/ALAC_24"),
    "aac": ("aac", {}, "AAC/AAC"),
    "webm": ("libopus", {}, "MATROSKA/OPUS"),
    "oga": ("flac", {}, "OGG/PCM_16"),
    "wma": ("wmav2", {"codec_options": {"b": "32000"}}, "ASF/WMAV2"),
    "wav": ("g722", {}, "WAV/ADPCM_G722"),
}
VARIABLE_RATE = {"flags": "+qscale", "global_quality": "472"}


def write(folder, kind):
    if kind == "nsp":
        return write_nsp(folder / "a.nsp", as_int16(TONE), RATE)
    if kind == "wfdb":
        return write_wfdb(folder / "a.dat", EXACT, RATE)
    if kind in ENCODED:
        codec, options, _ = ENCODED[kind]
        return write_encoded(folder / f"a.{kind}", TONE, RATE, codec, **options)
    container, subtype, *byte_order = kind.split("/")
    soundfile.write(folder / "a.wav", EXACT, RATE, subtype, *byte_order, format=container)
    return folder / "a.wav"


def overwrite(path, at, junk):
    content = path.read_bytes()
    path.write_bytes(content[:at] + junk + content[at + len(junk) :])
    return path


def append(path, tail):
    path.write_bytes(path.read_bytes() + tail)
    return path


LOSSLESS = ["WAV/PCM_16", "WAV/PCM_24", "WAV/PCM_32", "WAV/FLOAT", "WAV/DOUBLE", "WAVEX/PCM_24", "RF64/PCM_16"]
LOSSLESS += ["W64/PCM_16", "AIFF/PCM_16", "AU/PCM_16", "NIST/PCM_16", "CAF/PCM_16", "CAF/ALAC_16"]
LOSSLESS += ["FLAC/PCM_16", "FLAC/PCM_24", "nsp", "wfdb"]
STATE_THEIR_LENGTH = ["OGG/VORBIS", "OGG/OPUS", "MP3/MPEG_LAYER_III", "m4a", "webm", "oga", "wma", "wav"]


@pytest.mark.parametrize("kind", LOSSLESS)
def test_lossless_formats_give_the_samples_that_were_written(tmp_path, kind):
    samples, rate_hz = read_audio(write(tmp_path, kind))
    assert (rate_hz, samples.dtype) == (RATE, np.float32)
    np.testing.assert_allclose(samples, EXACT, atol=1e-9)


@pytest.mark.parametrize(
    "kind",
    ["WAV/PCM_U8", "WAV/ULAW", "WAV/IMA_ADPCM", "WAV/GSM610", "OGG/VORBIS", "OGG/OPUS", "MP3/MPEG_LAYER_III", *ENCODED],
)
def test_other_formats_keep_the_tone_and_are_named(tmp_path, kind):
    info = probe_audio(path := write(tmp_path, kind))
    assert f"{info.container}/{info.encoding}" == (ENCODED[kind][2] if kind in ENCODED else kind)
    samples, rate_hz = read_audio(path)
    assert len(samples) / rate_hz == pytest.approx(2, abs=0.12)
    assert np.abs(np.fft.rfft(samples[:rate_hz])).argmax() == 440
    assert samples[2000:-2000].std() == pytest.approx(TONE.std(), rel=0.1)


def test_a_browser_recording_that_states_no_length(tmp_path):
    path = write_encoded(tmp_path / "a.webm", np.repeat(TONE, 3), 48_000, "libopus", live="1")
    assert probe_audio(path).duration_s == pytest.approx(2, abs=0.05)
    assert len(read_audio(path)[0]) == pytest.approx(96_000, rel=0.02)


@pytest.mark.parametrize("kind", [*LOSSLESS, *STATE_THEIR_LENGTH])
def test_a_truncated_file_is_refused_from_its_header(tmp_path, kind):
    path = write(tmp_path, kind)
    probe_audio(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match=rf"{path.name}: the file is truncated"):
        probe_audio(path)


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "aac"), ("a.mkv", "aac"), ("a.avi", "pcm_s16le")])
def test_the_sound_of_a_video(tmp_path, name, codec):
    samples, _ = read_audio(write_encoded(tmp_path / name, TONE, RATE, codec, video=True))
    assert len(samples) / RATE == pytest.approx(2, abs=0.12)


@pytest.mark.parametrize(("start_s", "kept_s"), [(-1, 1), (1, 2)])
def test_an_edit_list_that_trims_or_delays_is_no_cut(tmp_path, start_s, kept_s):
    path = write_encoded(tmp_path / "a.m4a", TONE, RATE, "aac", output_ts_offset=str(start_s))
    assert len(read_audio(path)[0]) / RATE == pytest.approx(kept_s, abs=0.12)


def test_amr_gives_20_ms_for_each_packet(tmp_path):
    packets = np.random.default_rng(0).integers(0, 256, (50, 32), np.uint8)
    packets[:, 0] = 0x3C  # 12.2 kbit/s, undamaged
    (path := tmp_path / "a.amr").write_bytes(b"#!AMR\n" + packets.tobytes())
    samples, rate_hz = read_audio(path)
    assert (len(samples), rate_hz, probe_audio(path).container) == (8000, 8000, "AMR")


def test_a_tag_need_not_be_utf8(tmp_path):
    path = write(tmp_path, "webm")
    path.write_bytes(path.read_bytes().replace(b"Lavf", "Müll".encode("latin-1")))
    assert len(read_audio(path)[0]) == 96_000


@pytest.mark.parametrize("riff_size", [0, 36, 36 + 4 * RATE, 0xFFFFFFFF])
@pytest.mark.parametrize("data_size", [0, 1000, 0xFFFFFFFF])
def test_a_wav_whose_sizes_are_stale_or_placeholders_is_read_whole(tmp_path, riff_size, data_size):
    path = write(tmp_path, "WAV/PCM_16")
    overwrite(path, 4, struct.pack("<I", riff_size))
    overwrite(path, 40, struct.pack("<I", data_size))
    np.testing.assert_array_equal(read_audio(path)[0], EXACT)


@pytest.mark.parametrize(
    "kind",
    ["WAV/PCM_24", "WAV/FLOAT", "WAV/PCM_16/BIG", "RF64/PCM_16", "AIFF/PCM_16", "AIFF/PCM_16/LITTLE", "AU/PCM_16"],
)
def test_a_recorder_that_lost_power_is_read_whole_and_still_streamed(tmp_path, kind):
    whole = write(tmp_path, kind).read_bytes()
    container, *encoding = kind.split("/")
    soundfile.write(path := tmp_path / "early.wav", EXACT[:1000], RATE, *encoding, format=container)
    append(path, whole[path.stat().st_size :])
    np.testing.assert_array_equal(read_audio(path)[0], EXACT)
    signal = open_signal(path)
    assert isinstance(signal, FileSignal)
    stretch = signal.read(20_000, 32_000)
    np.testing.assert_array_equal(stretch / 32768 if stretch.dtype == np.int16 else stretch, EXACT[20_000:])


def test_an_unfinished_wav_of_compressed_samples_is_refused(tmp_path):
    path = write(tmp_path, "WAV/IMA_ADPCM")
    with pytest.raises(InputError, match="did not finish the header"):
        read_audio(append(path, path.read_bytes()[60:]))


@pytest.mark.parametrize(
    "tail",
    [chunk(b"iXML", b"<take/>" * 999), b"ID3" + b"tag" * 999, b"TAG" * 42, bytes(9999), b"\xff" * 999, b"a note " * 99],
    ids=len,
)
def test_what_follows_a_wavs_samples_is_not_sound(tmp_path, tail):
    np.testing.assert_array_equal(read_audio(append(write(tmp_path, "WAV/PCM_16"), tail))[0], EXACT)


@pytest.mark.parametrize("data_size", [0, 0xFFFFFFFF])
def test_chunks_after_samples_of_unknown_size_are_not_sound(tmp_path, data_size):
    path = overwrite(write(tmp_path, "WAV/PCM_16"), 40, struct.pack("<I", data_size))
    append(path, chunk(b"LIST", b"INFO" + chunk(b"INAM", b"Ann")) + chunk(b"id3 ", b"ID3"))
    np.testing.assert_array_equal(read_audio(path)[0], EXACT)


def test_a_cut_wav_is_refused_behind_any_amount_of_metadata(tmp_path):
    content = write(tmp_path, "WAV/PCM_16").read_bytes()
    chunks = content[8:36] + chunk(b"JUNK", bytes(4)) * 300 + content[36:]
    (path := tmp_path / "a.wav").write_bytes(chunk(b"RIFF", chunks))
    np.testing.assert_array_equal(read_audio(path)[0], EXACT)
    path.write_bytes(path.read_bytes()[:-9000])
    with pytest.raises(InputError, match="truncated"):
        probe_audio(path)


@pytest.mark.parametrize("name", ["a.mp3", "a.wav"])
@pytest.mark.parametrize("first", [np.zeros(4000), np.random.default_rng(0).uniform(-0.9, 0.9, 4000)])
def test_a_variable_rate_mp3_that_states_no_length_is_read_whole(tmp_path, name, first):
    sound = np.concatenate([first, TONE])
    no_header = {"write_xing": "0"} if name == "a.mp3" else {}
    path = write_encoded(tmp_path / name, sound, RATE, "libmp3lame", codec_options=VARIABLE_RATE, **no_header)
    info = probe_audio(path)
    assert (info.container, info.encoding) == (name[2:].upper(), "MPEG_LAYER_III")
    assert len(sound) <= len(read_audio(path)[0]) == info.frames < len(sound) + 2400


def test_an_mp3_is_not_garbled_where_one_block_ends(tmp_path):
    path = write(tmp_path, "MP3/MPEG_LAYER_III")
    pieces = np.concatenate(list(audio_blocks(path, probe_audio(path), block_frames=5000)))
    np.testing.assert_allclose(pieces, soundfile.read(path, dtype="float32")[0], atol=1e-6)


def test_a_streamed_flac_and_one_behind_a_tag(tmp_path):
    content = (path := write(tmp_path, "FLAC/PCM_16")).read_bytes()
    np.testing.assert_array_equal(read_audio(overwrite(path, 22, bytes(4)))[0], EXACT)  # the count of samples
    assert (probe_audio(path).container, probe_audio(path).encoding) == ("FLAC", "PCM_16")
    with pytest.raises(InputError, match="corrupt"):
        read_audio(overwrite(path, len(content) // 2, bytes(500)))
    path.write_bytes(b"ID3\3\0\0\0\0\1\0" + bytes(128) + content)
    np.testing.assert_array_equal(read_audio(path)[0], EXACT)


def test_an_ogg_recording_that_was_resumed_is_read_whole(tmp_path):
    first = write(tmp_path, "OGG/VORBIS").read_bytes()
    assert len(read_audio(append(write(tmp_path, "OGG/VORBIS"), first))[0]) == pytest.approx(4 * RATE, rel=0.02)


@pytest.mark.parametrize(
    "kind", ["FLAC/PCM_16", "OGG/VORBIS", "OGG/OPUS", "MP3/MPEG_LAYER_III", "m4a", "webm", "oga", "aac"]
)
def test_a_hole_in_a_compressed_file_is_refused(tmp_path, kind):
    size = (path := write(tmp_path, kind)).stat().st_size
    with pytest.raises(InputError, match="truncated or corrupt"):
        read_audio(overwrite(path, size * 2 // 3, bytes(size // 4)))


def test_a_change_of_sample_rate_is_refused(tmp_path):
    faster = write_encoded(tmp_path / "b.aac", TONE, 44_100, "aac")
    with pytest.raises(InputError, match="sample rate or number of channels changes"):
        read_audio(append(write(tmp_path, "aac"), faster.read_bytes()))


def integers(dtype, most_channels):
    return arrays(dtype, st.tuples(st.integers(1, 400), st.integers(1, most_channels)))


def channels_of(path):
    return np.column_stack([read_audio(path, channel=number)[0] for number in range(probe_audio(path).channels)])


@given(
    samples=integers("<i2", 4),
    rate_hz=st.integers(4000, 200_000),
    note=st.binary(max_size=40),
    markers=st.binary(max_size=600),
    interleaved=st.booleans(),
)
def test_nsp_round_trip(tmp_path_factory, samples, rate_hz, note, markers, interleaved):
    first, names = (2, [b"SD_2", b"SD_3"]) if interleaved and samples.shape[1] > 1 else (1, [b"SD_B", b"SD_2", b"SD_3"])
    others = b"".join(chunk(name, channel.tobytes()) for name, channel in zip(names, samples.T[first:], strict=False))
    path = write_nsp(
        tmp_path_factory.mktemp("nsp") / "a.nsp",
        samples[:, :first],
        rate_hz,
        name=b"SDAB" if first == 2 else b"SDA_",
        before=chunk(b"NOTE", note),
        after=others + chunk(b"MKA_", markers),
    )
    assert probe_audio(path).rate_hz == rate_hz
    np.testing.assert_array_equal(channels_of(path) * 32768, samples)


@pytest.mark.parametrize("size", [0, 2000])
def test_an_nsp_file_whose_sizes_were_never_written_is_read_whole(tmp_path, size):
    path = write(tmp_path, "nsp")
    for at, stale in [(8, size and size + 48), (44, size // 2), (56, size)]:
        overwrite(path, at, struct.pack("<I", stale))
    np.testing.assert_array_equal(read_audio(path)[0], EXACT)


@given(
    stored=integers("<i2", 3) | integers("<i4", 3),
    gain=st.floats(1e-6, 1e10),
    baseline=st.integers(-(2**31), 2**31),
    offset=st.integers(0, 9),
    counted=st.booleans(),
    line_end=st.sampled_from(["\n", "\r\n"]),
)
def test_wfdb_round_trip(tmp_path_factory, stored, gain, baseline, offset, counted, line_end):
    path = tmp_path_factory.mktemp("wfdb") / "a.dat"
    path.write_bytes(bytes(offset) + stored.tobytes())
    frames, signals = stored.shape
    lines = ["# Müller", f"a {signals} 8000" + (f" {frames} 10:00:00" if counted else "")]
    for number in range(signals):
        lines.append(f"a.dat {8 * stored.itemsize}+{offset} {gain!r}({baseline + number})/mV 16 5 0 0 0 a voice")
    path.with_suffix(".hea").write_bytes(line_end.join(lines).encode("latin-1"))
    expected = (stored.astype(float) - baseline - np.arange(signals)) / gain
    np.testing.assert_array_equal(channels_of(path), expected.astype(np.float32))


@pytest.mark.parametrize(
    ("written", "changed", "message"),
    [
        (" 32 ", " 212 ", "no signal in format 16 or 32"),
        (" 32 ", " 16 ", "holds 128000 bytes, and a.hea counts 64000"),
        ("a 1 ", "a 2 ", "counts 2 signal"),
        ("a.dat", "b.dat", "describes b.dat instead"),
    ],
)
def test_a_wfdb_header_that_does_not_fit_its_samples(tmp_path, written, changed, message):
    header = write(tmp_path, "wfdb").with_suffix(".hea")
    (tmp_path / "b.dat").touch()
    header.write_text(header.read_text().replace(written, changed))
    with pytest.raises(InputError, match=message):
        read_audio(header)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("absent.wav", None, "no such file"),
        ("empty.wav", b"", "empty"),
        ("notes.wav", b"subject,label\n" * 99, "not audio"),
        ("notes.au", b"subject,label\n" * 99, "not audio"),
        ("notes.mp3", b"subject,label\n" * 99, "not audio"),
        ("bare.raw", bytes(400), "does not state its sample rate"),
        ("unfinished.m4a", b"\0\0\0\x10ftypM4A \0\0\0\0\0\0\0\0mdat" + bytes(400), "without its index"),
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


@pytest.mark.parametrize("kind", ["WAV/PCM_16", "FLAC/PCM_16", "nsp", "wfdb", "m4a"])
@given(
    at=st.integers(0, 70),
    junk=st.binary(min_size=1) | st.text("0123456789e-+.()/x \n", min_size=1).map(str.encode),
    kept_bytes=st.none() | st.integers(1, 200),
)
def test_a_damaged_header_gives_samples_or_an_input_error(tmp_path_factory, kind, at, junk, kept_bytes):
    path = write(tmp_path_factory.mktemp("damaged"), kind)
    header = overwrite(path.with_suffix(".hea") if kind == "wfdb" else path, at, junk)
    header.write_bytes(header.read_bytes()[:kept_bytes])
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
