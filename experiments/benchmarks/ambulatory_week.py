"""An 80-hour week of waveform through `vfml extract`: as seven days, and as one RF64 file. Needs 6.4 GB of disk."""

import shutil
import tempfile
from pathlib import Path

from harness import command, figure
from neck_days import OVERRIDES, write_day

HOURS = 80


def extract(source, folder, *overrides):
    shutil.rmtree(folder / "out", ignore_errors=True)
    arguments = [f"input={source}", f"out={folder / 'out'}", f"workspace={folder / 'work'}", *overrides]
    return "{:.1f} s, {:.0f} MB".format(*command("extract", *OVERRIDES, *arguments))


def main(folder):
    extract(write_day(folder / "warm.wav", 0.1), folder, "features.profile=false")  # fills the compilation cache
    week = folder / "week"
    week.mkdir()
    for day in range(7):
        write_day(week / f"day{day + 1}.wav", HOURS / 7, day)
    figure(
        "80 h in 7 WAV files, whole command, no pages", extract(week, folder, "features.profile=false"), "10 s, 1 GB"
    )
    figure("The same with 7 daily pages and the week's", extract(week, folder))
    shutil.rmtree(week)
    whole = write_day(folder / "week.rf64", HOURS, container="RF64")
    figure("80 h in one RF64 file, whole command, with its page", extract(whole, folder), "1 GB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
