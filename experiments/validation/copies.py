"""How often a changed copy is caught, and whether anything else is taken for one.

Usage: python copies.py [audio] [cohorts] [days] [videos] [tables] [scaling]. The first two need VFML_DATA.
Times are CPU seconds.
"""

import io
import os
import sys
import tempfile
import time
import tracemalloc
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import av
import numpy as np
import pandas as pd
import soundfile

import vfml
from vfml.datasets.audio import read_audio
from vfml.datasets.cohort import Recording
from vfml.datasets.sim_nodules import SimulatedNodules
from vfml.datasets.simulated_video import random_larynx, write_video
from vfml.datasets.simulated_voices import SimulatedCovid, SimulatedEdema, SimulatedParkinson, SimulatedVowels
from vfml.features.ambulatory.extractor import Ambulatory
from vfml.features.hsv import HsvFeatures
from vfml.signals.resampling import resample
from vfml.signals.sketch import candidates, contour_sketch, least_evidence, matches, sketch
from vfml.stats.twins import twins

DATA = Path(os.environ.get("VFML_DATA", "."))
VOWELS = ["svd/vowels/*", "voiced/**/*.dat", "parkinson_ah/*/*.wav", "pvqd/*vowel.flac"]
SENTENCES = ["svd/sentences/*", "pvqd/*sentences.flac"]
COPIED = 100  # vowels, and as many sentences


def encoded(samples, rate_hz, to_hz, codec, container, bit_rate):
    samples, file = resample(samples, rate_hz, to_hz), io.BytesIO()
    with av.open(file, "w", format=container) as output:
        stream = output.add_stream(codec, rate=to_hz, layout="mono", bit_rate=bit_rate)
        frame = av.AudioFrame.from_ndarray(samples[None].copy(), format="flt", layout="mono")
        frame.rate = to_hz
        output.mux([*stream.encode(frame), *stream.encode(None)])
    with av.open(io.BytesIO(file.getvalue())) as source:
        return np.concatenate([frame.to_ndarray()[0] for frame in source.decode(audio=0)]), to_hz


def as_ogg(samples, rate_hz):
    file = io.BytesIO()
    soundfile.write(file, samples, rate_hz, format="OGG")
    return soundfile.read(io.BytesIO(file.getvalue()), dtype="float32")


def middle(samples, share):
    cut = round(len(samples) * (1 - share) / 2)
    return samples[cut : len(samples) - cut]


CHANGES = {
    "one sample shorter": lambda x, hz: (x[1:], hz),
    "first 30% cut": lambda x, hz: (x[round(0.3 * len(x)) :], hz),
    "middle half": lambda x, hz: (middle(x, 0.5), hz),
    "padded": lambda x, hz: (np.pad(x, (hz // 3, hz)), hz),
    "inverted, -20 dB, 16 bits": lambda x, hz: (np.rint(x * -0.1 * 2**15) / 2**15, hz),
    "8 kHz": lambda x, hz: (resample(x, hz, 8000), 8000),
    "MP3, 64 kbit/s": lambda x, hz: encoded(x, hz, 44_100, "libmp3lame", "mp3", 64_000),
    "Ogg Vorbis": as_ogg,
    "AAC, 64 kbit/s": lambda x, hz: encoded(x, hz, 44_100, "aac", "adts", 64_000),
    "AAC, 16 kHz, 32 kbit/s": lambda x, hz: encoded(x, hz, 16_000, "aac", "adts", 32_000),
    "70% kept, gain, MP3 64": lambda x, hz: encoded(-0.5 * middle(x, 0.7), hz, 22_050, "libmp3lame", "mp3", 64_000),
    "70% kept, 8 kHz, MP3 16": lambda x, hz: encoded(middle(x, 0.7), hz, 8000, "libmp3lame", "mp3", 16_000),
}


def files(*patterns):
    return [path for pattern in patterns for path in sorted(DATA.glob(pattern))]


def report_copies(name, originals, copies):
    """``copies`` maps an original's position to its copy's sketch. Every sketch is a subject of its own."""
    sketched = {position: copy for position, copy in copies.items() if copy is not None}
    everything = [*originals, *sketched.values()]
    pairs = candidates(everything, np.arange(len(everything))).set_index(["first", "second"])["evidence"]
    evidence = pairs.reindex([(position, len(originals) + n) for n, position in enumerate(sketched)])
    least = least_evidence(everything, np.arange(len(everything)))
    caught = f"caught {(evidence >= least).sum():3} of {len(copies)}"
    print(f"{name:40}{caught}; evidence least {evidence.min():.0f}, median {evidence.median():.0f}, needed {least:.0f}")


def report_cohort(name, sketches):
    """Every recording counts as a subject of its own, so two takes by one person would be a false alarm."""
    groups = np.arange(len(sketches))
    most, alarms = candidates(sketches, groups)["evidence"].max(), len(matches(sketches, groups))
    print(f"{name:40}{len(sketches):4} recordings, {alarms} false alarms; most evidence {most:.0f}")


def audio():
    paths = files(*VOWELS, *SENTENCES)
    originals, vowels = [sketch(*read_audio(path)) for path in paths], len(files(*VOWELS))
    rng = np.random.default_rng(1)
    for task, positions in {"vowels": range(vowels), "sentences": range(vowels, len(paths))}.items():
        signals = {position: read_audio(paths[position]) for position in rng.choice(positions, COPIED, replace=False)}
        for name, change in CHANGES.items():
            copies = {n: sketch(*change(x[: 6 * hz] / abs(x).max() / 2, hz)) for n, (x, hz) in signals.items()}
            report_copies(f"{task}, {name}", originals, copies)


def cohorts():
    sketches = {}
    for pattern in [*VOWELS, *SENTENCES, "svd_tasks/**/*.flac", "neck/*acc.wav", "egg/*speech*.wav"]:
        sketches |= {path: sketch(*read_audio(path)) for path in files(pattern)}
        report_cohort(pattern, [sketches[path] for path in files(pattern)])
    report_cohort("all together", list(sketches.values()))
    for manifest in files("svd/vowels.csv", "svd/sentences.csv", "svd_tasks/manifest.csv"):
        takes = vfml.read_manifest(manifest).recordings.groupby("subject")["path"]
        pairs = [[sketches[path.resolve()] for path in pair] for _, paths in takes for pair in combinations(paths, 2)]
        most = pd.concat([candidates(pair, np.arange(2)) for pair in pairs])["evidence"].max()
        print(f"{manifest.name}: {len(pairs)} pairs of takes by one person; most evidence {most:.0f}")
    for simulation in (SimulatedVowels(subjects=300), SimulatedEdema(), SimulatedParkinson(), SimulatedCovid()):
        with tempfile.TemporaryDirectory() as folder:
            paths = simulation.render(Path(folder))["path"]
            report_cohort(simulation.name, [sketch(*read_audio(Path(folder, path))) for path in paths])


def days():
    """Simulated accelerometer days, cut off the grid of frames and at another gain."""
    extractor = Ambulatory()
    for minutes, pairs in ((6, 6), (45, 2)):
        originals, copies = [], {}
        with tempfile.TemporaryDirectory() as folder:
            for n, day in enumerate(SimulatedNodules(pairs=pairs, days=1, minutes=minutes).cohort().rows()):
                day.source.write(path := Path(folder, "day.wav"))
                originals.append(extractor.measure(Recording.of(path)).sketch)
                samples, rate_hz = soundfile.read(path, dtype="float32")
                soundfile.write(path, -0.7 * middle(samples[277:], 0.7), rate_hz)
                copies[n] = extractor.measure(Recording.of(path)).sketch
        report_copies(f"days of {minutes} min, 70% kept", originals, copies)
    for minutes in (6, 20, 70):
        cohort = SimulatedNodules(pairs=24, days=3, minutes=minutes, waveform=False).cohort()
        sketches = [extractor.measure(day).sketch for day in cohort.rows()]
        report_cohort(f"sim_nodules, {minutes} min", [steps for steps in sketches if steps is not None])


def videos():
    """Simulated clips of 0.5 s, without their first tenth and in another codec."""
    rng, extractor, originals, copies = np.random.default_rng(0), HsvFeatures(fps=4000), [], {}
    with tempfile.TemporaryDirectory() as folder:
        for n in range(6):
            frames = list(replace(random_larynx("healthy", rng, sex="fm"[n % 2]), duration_s=0.5).frames())
            write_video(Path(folder, "a.avi"), frames)
            write_video(Path(folder, "b.mp4"), frames[203:], "mpeg4")
            originals.append(extractor.measure(Recording.of(Path(folder, "a.avi"))).sketch)
            copies[n] = extractor.measure(Recording.of(Path(folder, "b.mp4"))).sketch
    report_copies("videos", originals, copies)
    report_cohort("videos", originals)


def rounded(values, style):
    return np.char.mod(style, values).astype(float)


def tables():
    rng = np.random.default_rng(0)
    known = {f"{columns} normal columns": rng.normal(size=(200, columns)) for columns in (4, 6, 8, 400)}
    for path in files("tables/*"):
        known[path.name] = pd.read_csv(path).select_dtypes("number").to_numpy(float)
    for name, values in known.items():
        copied, caught = rng.choice(len(values), 50, replace=False), {}
        for style in ("%.17g", "%.6g", "%.4g", "%.3g", "%.4f", "%.3f", "%.2f"):
            pairs = twins(np.vstack([values, rounded(values[copied], style)]), np.arange(len(values) + 50))
            caught[style] = sum([row, len(values) + n] in pairs.tolist() for n, row in enumerate(copied))
        alarms = [len(twins(rounded(values, style), np.arange(len(values)))) for style in caught]
        print(f"{name}: caught of 50 {caught}; false alarms {sum(alarms)}")
    coarse = {
        "one decimal": lambda n: rng.normal(size=(n, 4)).round(1),
        "whole numbers": lambda n: rng.normal(100, 15, (n, 4)).round(),
        "questionnaire": lambda n: (rng.normal(2, 2, (n, 1)) + rng.normal(0, 0.3, (n, 30))).round().clip(0, 4),
        "one cause": lambda n: (rng.normal(size=(n, 1)) * rng.normal(size=40)).round(2),
        "powers of two counts": lambda n: np.hstack(rng.integers(20, 80, (2, n, 1)) ** np.linspace(-2, 2, 10)),
        "mostly zero": lambda n: rng.lognormal(size=(n, 20)) * (rng.random((n, 20)) < 0.1),
        "mostly missing": lambda n: np.where(rng.random((n, 12)) < 0.8, np.nan, rng.normal(size=(n, 12)).round(2)),
    }
    for name, draw in coarse.items():
        sizes = [*[12, 40, 300] * 30, 5000]
        print(f"{name}: {sum(len(twins(draw(n), np.arange(n))) > 0 for n in sizes)} of {len(sizes)} tables refused")


def report_cost(name, search, data):
    start = time.process_time()
    pairs = len(search(data, np.arange(len(data))))
    seconds = time.process_time() - start
    tracemalloc.start()  # it slows the search, hence a second one
    search(data, np.arange(len(data)))
    print(f"{name:40}{seconds:6.1f} s, {tracemalloc.get_traced_memory()[1] / 1e6:5.0f} MB, {pairs} of 100 copies")
    tracemalloc.stop()


def scaling():
    rng = np.random.default_rng(0)
    for rows, columns in ((5000, 30), (50_000, 30), (50_000, 1000), (5000, 6373)):
        values = rng.normal(size=(rows, columns))
        values[-100:] = rounded(values[:100], "%.3g")
        report_cost(f"table, {rows:,} by {columns:,}", twins, values)
    # Sketches of noise, as long as those of 2 s of voice. The copies are cut, and as noisy as a poor MP3's.
    for count in (500, 5000, 50_000):
        contours = rng.standard_normal((count - 100, 500, 2), np.float32)
        copies = contours[:100, 101:] + 0.2 * rng.standard_normal((100, 399, 2), np.float32)
        report_cost(f"{count:,} sketches", matches, [contour_sketch(contour, 2) for contour in [*contours, *copies]])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (audio, cohorts, days, videos, tables, scaling)}
    for name in sys.argv[1:] or parts:
        parts[name]()
