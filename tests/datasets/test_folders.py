import numpy as np
import pytest
import soundfile
from audio_files import as_int16, write_encoded, write_nsp, write_wfdb

from vfml.datasets.audio import AUDIO_SUFFIXES
from vfml.datasets.folders import SEQUENCE, files_in, holds_video
from vfml.datasets.video import VIDEO_SUFFIXES, write_image
from vfml.errors import InputError

SOUND = np.sin(np.arange(4000) / 5) / 3
HSV = (*VIDEO_SUFFIXES, SEQUENCE)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "deep.wav").mkdir()
    for name, container in {"a.au": "AU", "b.nist": "NIST", "c.aifc": "AIFF", "deep.wav/reggie.WAV": "WAV"}.items():
        soundfile.write(tmp_path / name, SOUND, 8000, format=container)
    for name in ("d.kay", "1-a_n-egg.egg", "1-a_n-egg.wav", "EGG_2.wav", "._d.kay"):
        write_nsp(tmp_path / name, as_int16(SOUND), 8000)
    write_wfdb(tmp_path / "e.dat", SOUND, 8000)
    write_encoded(tmp_path / "sound.mp4", SOUND, 8000, "aac")
    write_encoded(tmp_path / "sound.webm", SOUND, 8000, "libopus")
    write_encoded(tmp_path / "film.mp4", SOUND, 8000, "aac", video=True)
    for name in ("notes.txt", "film.json"):
        (tmp_path / name).write_text("{}")
    return tmp_path


def relative(folder, paths):
    return {str(path).removeprefix(str(folder))[1:].replace("\\", "/") for path in paths}


def test_every_file_of_a_folder_of_sound_is_taken_or_named(folder, capsys):
    taken, skipped = files_in(folder, AUDIO_SUFFIXES)
    sound = {"a.au", "b.nist", "c.aifc", "d.kay", "e.dat", "deep.wav/reggie.WAV", "sound.mp4", "sound.webm"}
    assert relative(folder, taken) == sound
    expected = dict.fromkeys(["1-a_n-egg.egg", "1-a_n-egg.wav", "EGG_2.wav"], "electroglottograph")
    expected |= {"._d.kay": "hidden", "film.mp4": "video", "film.json": "another kind", "notes.txt": "another kind"}
    assert relative(folder, skipped) == expected.keys()
    printed = capsys.readouterr().err
    for name, words in expected.items():
        assert words in skipped[str(folder / name)] and name in printed


def test_sound_is_not_taken_for_video(folder):
    taken, skipped = files_in(folder, HSV)
    assert taken == [folder / "film.mp4"]
    assert skipped[str(folder / "sound.mp4")] == skipped[str(folder / "sound.webm")] == "sound without video"
    assert str(folder / "film.json") not in skipped
    assert [holds_video(folder / name) for name in ("film.mp4", "sound.mp4", "sound.webm", "")] == [True] + [False] * 3
    (folder / "film.mp4").rename(folder / "deep.wav" / "film.mp4")
    (folder / "deep.wav" / "reggie.WAV").unlink()
    assert holds_video(folder / "deep.wav")


def test_a_folder_of_frames_is_one_video_and_no_sound(tmp_path):
    write_image(tmp_path / "1.png", np.zeros((20, 20), np.uint8))
    (tmp_path / "2.raw").touch()
    assert files_in(tmp_path, HSV) == ([tmp_path], {str(tmp_path / "2.raw"): "another kind of file, by its suffix"})
    with pytest.raises(InputError, match=r"holds no \.wav"):
        files_in(tmp_path, AUDIO_SUFFIXES)
