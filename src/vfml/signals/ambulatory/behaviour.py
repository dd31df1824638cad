"""A simulated day of voice use, frame by frame, in the ranges of Mehta et al. (2015), Table 4.

Its numbers are not measurements: they are set so that the controls come near that table.
"""

from dataclasses import dataclass

import numpy as np

from vfml.signals.ambulatory.frames import PAPER_LIMITS, UNVOICED, VOICED, Frames
from vfml.signals.ambulatory.source import FRAMES_PER_S
from vfml.signals.arrays import Float64s, Indices

WINDOW_FRAMES = 300 * FRAMES_PER_S
MOST_PHONATION_SHARE = 0.4
MEAN_SYLLABLE_FRAMES = 4.6  # about the mean of the lengths that `_voicing` draws
MOST_SYLLABLE_FRAMES = 60
SYLLABLES_PER_PHRASE = 5
# Either side of the half second of silence that ends a phrase.
MOST_SYLLABLE_GAP_FRAMES, LEAST_PHRASE_GAP_FRAMES = 9, 11
PLANTED = {
    "spl_db_skew": -1,
    "f0_hz_skew": 1,
    "norm_spl_db_skew": 1,
    "norm_f0_hz_p95": 1,
    "norm_phonation_percent": 1,
}
"""A feature for each way in which patients differ by design, with its sign in the paper's Table 5. Correlated features
move with it: fewer raised syllables also lower the SD of f0, and more talk also raises the cycle dose."""

# Mean, SD between people, SD between frames, and correlation with loudness. H1-H2 and the crossing rate are not in
# Table 4, and are set to what neck recordings of women show.
QUALITY = {
    "acf_peak": (0.86, 0.018, 0.08, 0.3),
    "zero_crossing_rate": (0.07, 0.008, 0.02, 0.2),
    "tilt_db_per_octave": (-14.1, 0.6, 2.4, 0.4),
    "h1_h2_db": (6.0, 2.0, 5.0, -0.4),
    "lh_ratio_db": (30.5, 1.1, 4.4, 0.1),
    "cpp_db": (22.9, 1.0, 4.5, 0.5),
}
RANGES = {"acf_peak": (0.6, 0.97), "zero_crossing_rate": (0.01, 1), "h1_h2_db": (-8, 30)}


@dataclass(frozen=True)
class Habits:
    """One person's voice. A ``late_`` value is added in the second half of each day."""

    phonation_share: float
    spl_db: float
    spl_sd_db: float
    spl_skew: float
    f0_hz: float
    raised_logit: float
    """The log odds that a syllable is stressed, sung or called, at a raised pitch."""
    late_spl_skew: float
    late_raised_logit: float
    late_log_phonation: float
    quality: dict[str, float]
    reach: float
    """How far above her habitual pitch a raised syllable goes, relative to other people."""

    @classmethod
    def draw(cls, person: np.random.Generator, shared: np.random.Generator) -> "Habits":
        """Matched people get the same ``shared`` stream: colleagues are a little alike."""

        def trait(mean: float, sd: float) -> float:
            # The two weights give a variance of 1, and a correlation of 0.25 within a pair.
            return mean + sd * float(np.clip(0.5 * shared.normal() + 0.866 * person.normal(), -2.5, 2.5))

        return cls(
            phonation_share=float(np.exp(trait(np.log(0.088), 0.28))),
            spl_db=trait(84.0, 4.0),
            spl_sd_db=trait(12.0, 1.8),
            spl_skew=trait(0.05, 0.22),
            f0_hz=trait(197.0, 19.0),
            raised_logit=trait(-1.0, 0.55),
            late_spl_skew=trait(0.0, 0.12),
            late_raised_logit=trait(0.0, 0.3),
            late_log_phonation=trait(0.0, 0.15),
            quality={name: trait(mean, sd) for name, (mean, sd, _, _) in QUALITY.items()},
            reach=float(np.exp(trait(0.0, 0.22))),
        )


def simulate_day(
    habits: Habits, n_frames: int, rng: np.random.Generator, *, effect: float = 0.0, affected_share: float = 1.0
) -> Frames:
    """A day's frames. ``effect`` 1 plants a patient's pattern, in ``affected_share`` of the five-minute windows.

    A patient's loudness is skewed toward loud and her pitch is raised less often. Later in the day she talks more,
    her loudness evens out and she reaches for high pitches again. Her mean loudness and habitual pitch do not differ.
    """
    n_windows = -(-n_frames // WINDOW_FRAMES)
    late = np.arange(n_windows) >= n_windows / 2
    planted = effect * (rng.random(n_windows) < affected_share)

    def by_window(usual: float, later: float, *, patient: float, patient_later: float, sd: float) -> Float64s:
        return usual + planted * patient + late * (later + planted * patient_later) + rng.normal(0, sd, n_windows)

    # The noise below raises the mean share by a factor of exp(0.55² / 2), which the 0.15 takes back.
    usual_log_share = np.log(habits.phonation_share) - 0.15
    log_share = by_window(usual_log_share, habits.late_log_phonation, patient=-0.25, patient_later=0.55, sd=0.55)
    skew = by_window(habits.spl_skew, habits.late_spl_skew, patient=-0.5, patient_later=0.25, sd=0.12)
    raised = by_window(habits.raised_logit, habits.late_raised_logit, patient=-0.9, patient_later=0.45, sd=0.3)

    # From here on, arrays hold one value for each voiced frame.
    rows, phrase, syllable, position = _voicing(np.minimum(np.exp(log_share), MOST_PHONATION_SHARE), n_frames, rng)
    window = rows // WINDOW_FRAMES
    n_phrases, n_syllables = (int(index.max(initial=0)) + 1 for index in (phrase, syllable))

    def wander(*, of_phrase: float, of_syllable: float) -> Float64s:
        """A standard normal with these shares of its variance common to a phrase and to a syllable."""
        slow = of_phrase**0.5 * rng.normal(size=n_phrases)[phrase]
        slow += of_syllable**0.5 * rng.normal(size=n_syllables)[syllable]
        return np.asarray(slow + (1 - of_phrase - of_syllable) ** 0.5 * rng.standard_normal(len(rows), np.float32))

    # A shifted log-normal of mean 0 and variance 1, whose skewness is close to `skew`.
    loudness = wander(of_phrase=0.2, of_syllable=0.68)
    bend = (np.where(abs(skew) < 1e-3, 1e-3, skew) / 3)[window]  # never 0, since it divides
    shaped = np.sign(bend) * np.expm1(bend * loudness - bend**2 / 2) / np.sqrt(np.expm1(bend**2))
    spl_db = habits.spl_db + rng.normal(0, 1.5, n_windows)[window] + habits.spl_sd_db * shaped

    # Log f0 wanders, follows loudness a little, is lifted in raised syllables and glides within each.
    is_raised = rng.logistic(size=n_syllables)[syllable] < raised[window]
    lift = is_raised * habits.reach * (0.15 + rng.gamma(3.0, 0.15, n_syllables)[syllable])
    glide = rng.normal(0, 0.05, n_syllables)[syllable] * (position - 0.5)
    f0_hz = habits.f0_hz * np.exp(0.085 * wander(of_phrase=0.3, of_syllable=0.67) + 0.025 * loudness + lift + glide)

    measures = {"f0_hz": np.clip(f0_hz, 75, 950)}
    for name, (_, _, sd, link) in QUALITY.items():
        noise = wander(of_phrase=0.1, of_syllable=0.6)
        value = habits.quality[name] + sd * (link * loudness + (1 - link**2) ** 0.5 * noise)
        measures[name] = np.clip(value, *RANGES.get(name) or getattr(PAPER_LIMITS, name))
    level_db, state = np.full(n_frames, np.nan, np.float32), np.full(n_frames, UNVOICED, np.uint8)
    level_db[rows], state[rows] = np.clip(spl_db, 46, 125), VOICED
    return Frames(level_db, state, True, rows, {name: value.astype(np.float32) for name, value in measures.items()})


def _voicing(share: Float64s, n_frames: int, rng: np.random.Generator) -> tuple[Indices, Indices, Indices, Float64s]:
    """For each voiced frame: its number, its phrase, its syllable, and its place in that syllable from 0 to 1."""
    counts = np.maximum(1, (share * WINDOW_FRAMES / MEAN_SYLLABLE_FRAMES).astype(int))  # syllables in each window
    first_of_window = np.cumsum(counts) - counts

    # One value for each syllable. Lengths, and the gaps before them, are in frames.
    window = np.repeat(np.arange(len(share)), counts)
    lengths = np.minimum(np.ceil(rng.lognormal(1.1, 0.8, len(window))), MOST_SYLLABLE_FRAMES).astype(int)
    opens_phrase = rng.random(len(window)) < 1 / SYLLABLES_PER_PHRASE
    opens_phrase[first_of_window] = True
    gaps = np.minimum(rng.geometric(0.45, len(window)), MOST_SYLLABLE_GAP_FRAMES)
    gaps[opens_phrase] = LEAST_PHRASE_GAP_FRAMES
    # What is left of a window is dealt out unevenly before its phrases: many breaths, and a few long silences.
    claims = opens_phrase * rng.lognormal(0, 2.0, len(window))
    spare = np.maximum(0, WINDOW_FRAMES - np.bincount(window, lengths + gaps))
    gaps += (claims * (spare / np.bincount(window, claims))[window]).astype(int)
    # Syllables follow each other, and each window starts anew at its own first frame.
    elapsed = np.cumsum(gaps + lengths) - gaps - lengths
    starts = window * WINDOW_FRAMES + elapsed - elapsed[first_of_window][window] + gaps

    # One value for each voiced frame. Those that overrun their window or the day are dropped.
    syllable = np.repeat(np.arange(len(window)), lengths)
    within = np.arange(len(syllable)) - (np.cumsum(lengths) - lengths)[syllable]
    rows = starts[syllable] + within
    kept = rows < np.minimum((window[syllable] + 1) * WINDOW_FRAMES, n_frames)
    syllable = syllable[kept]
    return rows[kept], np.cumsum(opens_phrase)[syllable], syllable, (within[kept] + 0.5) / lengths[syllable]
