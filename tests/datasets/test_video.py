import json

import av
import cv2
import numpy as np
import pytest
from audio_files import write_encoded

from vfml.datasets.bagls import read_bagls
from vfml.datasets.simulated_video import write_video
from vfml.datasets.video import Video, capture_rate, read_mask, write_image
from vfml.errors import InputError
from vfml.signals.video.synthesis import SimulatedLarynx

FRAMES = list(SimulatedLarynx(duration_s=0.01, voiced_s=((-1, 1),)).frames())


@pytest.mark.parametrize(("name", "codec"), [("a.avi", "MJPG"), ("a.mp4", "mp4v"), ("a.avi", "FFV1")])
@pytest.mark.parametrize("colour", [True, False])
def test_files_written_by_opencv(tmp_path, name, codec, colour):
    frames = FRAMES if colour else [np.dstack([frame[..., 0]] * 3) for frame in FRAMES]
    writer = cv2.VideoWriter(str(tmp_path / name), cv2.VideoWriter.fourcc(*codec), 25, (96, 128))
    for frame in frames:
        writer.write(frame[..., ::-1].copy())
    writer.release()
    video = Video.open((tmp_path / name).rename(tmp_path / f"Müller: 100% {name}"))
    assert (video.shape, video.colour, video.count) == ((128, 96), colour, 40)
    expected = np.array(frames, float) if colour else np.array(frames, float)[..., 0]
    assert np.abs(np.array(list(video.frames())) - expected).mean() < 5


@pytest.mark.parametrize(
    ("suffix", "codec"),
    {
        ".avi": "mjpeg",
        ".mp4": "libx264",
        ".mov": "mpeg4",
        ".mkv": "ffv1",
        ".m4v": "mpeg4",
        ".mpg": "mpeg2video",
        ".wmv": "wmv2",
    }.items(),
)
def test_every_container(tmp_path, suffix, codec):
    write_video(path := tmp_path / f"a{suffix}", FRAMES[:8], codec)
    assert np.abs(np.array(list(Video.open(path).frames()), float) - FRAMES[:8]).mean() < 5


@pytest.mark.parametrize(
    ("name", "codec", "pixels", "options"),
    [("a.avi", "rawvideo", "gray", {}), ("a.gif", "gif", "gray", {}), ("a.webm", "vp9", "yuv420p", {"lossless": "1"})],
)
def test_lossless_video_is_read_exactly(tmp_path, name, codec, pixels, options):
    grey = np.array(FRAMES[:8])[..., 0]
    with av.open(str(tmp_path / name), "w") as container:
        stream = container.add_stream(codec, rate=25, width=96, height=128, pix_fmt=pixels, options=options)
        for frame in grey:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame.copy(), "gray")))
        container.mux(stream.encode())
    rounding = 0 if pixels == "gray" else 1  # YUV has fewer grey levels
    np.testing.assert_allclose(list(Video.open(tmp_path / name).frames()), grey.astype(float), atol=rounding)


def test_a_tag_need_not_be_utf8(tmp_path):
    write_video(path := tmp_path / "a.avi", FRAMES[:3])
    content = path.read_bytes()
    assert b"Lavf" in content
    path.write_bytes(content.replace(b"Lavf", "Müll".encode("latin-1")))
    assert len(list(Video.open(path).frames())) == 3


def test_sound_alone_is_no_video(tmp_path):
    with pytest.raises(InputError, match=r"holds no video.*features=voice"):
        Video.open(write_encoded(tmp_path / "a.mp4", np.zeros(8000), 8000, "aac"))


def test_a_sequence_counts_as_people_do_and_scales_twelve_bits_once(tmp_path):
    for index in range(12):
        cv2.imwrite(str(tmp_path / f"f{index}.png"), np.full((20, 30), 4000 - 320 * index, np.uint16))
    write_image(tmp_path / "f0_seg.png", np.zeros((20, 30), np.uint8))
    assert [frame[0, 0] for frame in Video.open(tmp_path).frames()] == [250 - 20 * index for index in range(12)]
    write_image(tmp_path / "f12.png", np.zeros((30, 30), np.uint8))
    with pytest.raises(InputError, match=r"f12.png is 30 x 30 pixels, but the sequence starts with 30 x 20"):
        list(Video.open(tmp_path).frames())


@pytest.mark.parametrize(("name", "codec"), [("a.avi", "mjpeg"), ("a.mp4", "mpeg4"), ("a.avi", "mpeg4")])
@pytest.mark.parametrize("damage", ["empty", "text", "cut", "overwritten"])
def test_a_damaged_video_is_named(tmp_path, name, codec, damage):
    write_video(path := tmp_path / name, FRAMES, codec)
    whole = path.read_bytes()
    middle = len(whole) // 2
    overwritten = whole[:middle] + bytes(middle // 3) + whole[middle + middle // 3 :]
    path.write_bytes(
        {"empty": b"", "text": b"not a video" * 99, "cut": whole[:middle], "overwritten": overwritten}[damage]
    )
    with pytest.raises(InputError, match=rf"{name} (is|holds) .*export it again"):
        list(Video.open(path).frames())


def test_matroska_is_checked_against_its_duration(tmp_path):
    write_video(path := tmp_path / "a.mkv", FRAMES)
    assert len(list(Video.open(path).frames())) == 40
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=r"cut short|corrupt"):
        list(Video.open(path).frames())


def test_a_playlist_in_disguise_opens_no_other_file(tmp_path, monkeypatch):
    write_video(tmp_path / "other.avi", FRAMES)
    (tmp_path / "list.avi").write_text("ffconcat version 1.0\nfile other.avi\n")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="not a video"):
        Video.open("list.avi")


def test_the_capture_rate_never_comes_from_the_container(tmp_path):
    write_video(path := tmp_path / "a.avi", FRAMES[:2])
    with pytest.raises(InputError, match=r"playback rate.*features\.fps"):
        capture_rate(path)
    with pytest.raises(InputError, match=r"is 25\."):
        capture_rate(path, default=25)
    assert capture_rate(path, default=4000) == 4000
    (tmp_path / "a.meta").write_text('{"Sampling rate (Hz)": 2000}')
    assert capture_rate(path, default=4000) == 2000
    assert capture_rate(path, 8000) == 8000
    (tmp_path / "a.meta").write_text('{"fps": "fast"}')
    with pytest.raises(InputError, match=r"a\.meta is 'fast'"):
        capture_rate(path)


@pytest.mark.parametrize("ink", [1, 255, (200, 0, 0)])
def test_masks_in_any_ink(tmp_path, ink):
    drawn = np.zeros((20, 20, 3), np.uint8)
    drawn[5:9, 5:7] = ink
    write_image(tmp_path / "m.png", drawn)
    assert read_mask(tmp_path / "m.png").sum() == 8 * 255


def test_bagls_keeps_a_folder_with_anonymous_frames_for_training(tmp_path):
    for folder, number, video in [("test", 0, 7), ("test", 1, 7), ("training", 0, 3), ("training", 1, None)]:
        write_image(tmp_path / folder / f"{number}.png", FRAMES[number])
        write_image(tmp_path / folder / f"{number}_seg.png", FRAMES[number])
        if video:
            (tmp_path / folder / f"{number}.meta").write_text(json.dumps({"Video Id": video}))
    rows = read_bagls(tmp_path).recordings.sort_index()
    assert rows["subject"].tolist() == ["video-7", "video-7", "video-3", "frame-training/1.png"]
    assert rows["split"].fillna("").tolist() == ["", "", "train", "train"]
    assert (
        read_bagls(tmp_path, native_split=True).recordings.sort_index()["split"].tolist()
        == ["test"] * 2 + ["train"] * 2
    )
    with pytest.raises(InputError, match="needs the folders"):
        read_bagls(tmp_path / "test", native_split=True)


def test_real_bagls(data):
    rows = read_bagls(data / "bagls").recordings
    assert len(rows) == 1100
    assert rows[rows["split"].isna()].groupby("subject").size().tolist() == [20] * 45
