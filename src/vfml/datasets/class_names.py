"""The classes that labels make, and which of two names the disorder, as far as their words tell."""

import re
from collections.abc import Sequence

import pandas as pd
from natsort import natsorted

from vfml.datasets.vocabulary import any_of, words_of
from vfml.errors import InputError, suggest

_HEALTHY = any_of("""
    hc hs nc cn co?n?tro?ls? controll?[eoi]s? kontroll?[a-z]* temoins? health[a-z]* well norm
    norma[a-z]+ normo[a-z]+ typical[a-z]* neurotypical td euphoni[a-z]* eufoni[a-z]* gesund[a-z]* stimmgesund[a-z]*
    saine?s? san[oaie]s? saudave(l|is) sadi[oa]s? gezond[a-z]* frisk[a-z]* zdrow[a-z]* terve saglikli unauffallig
    volunteers? reference здоров.* норма.* контроль.* 健康.* 健常.* 正常.* 对照.* 정상.*
""")
_ILL = any_of("""
    patient[a-z]* pa[cz]ient[a-z]* cases? path path?olog[a-z]* pathol disease[a-z]* disorder[a-z]* sick ill affected
    impaired symptomatic abnormal[a-z]* anormal[a-z]* krank[a-z]* erkrankt[a-z]* malades? enferm[oa]s? malat[oaie]
    doentes? ziek[a-z]* sjuk[a-z]* chor[yae] hasta auffallig боль.* пациент.* патолог.* 患者.* 病.* 환자.*
""")
_DISORDERS = any_of("""
    pd pwpd parkinson[a-z]* (d[iy]s|a)(ph|f)oni[a-z]* d[iy]sarth?ri[a-z]* nodul[a-z]* polyp[a-z]* cysts? [a-z]*edema
    odem paral[a-z]+ pares[a-z]+ palsy cancer[a-z]* carcinoma malignant tumou?rs? covid als mtd n?pvh hoarse[a-z]*
    laryngitis lesions? depress[a-z]+ dementia tremor reflux
""")
_GUESS = "It is a guess that the positive class is"
_NEGATIONS = any_of("no non not without free neg negative absent kein[e]? ohne nicht sans sin sem senza false")
_NEGATING_PREFIX = re.compile("(non|un|a|no)(.{2,})")
_NO = any_of(r"0 -1 - n no nein non none false neg negativ[eo]? negatif absent benign")
_YES = any_of(r"\+ y yes ja oui si true pos positiv[eo]? positif present")

# How surely a label names the disorder. Two labels that differ in this are settled, unless one of them is unknown and
# the other a particular disorder: the unknown one may be a disorder too.
_CONTROL, _DENIED, _UNKNOWN, _PARTICULAR, _CASE = range(-2, 3)


def classes_of(labels: pd.Series, positive: str | None, source: object) -> tuple[str, ...]:
    """A study's classes. Two end with the positive one; a ``positive`` among several labels is set against the rest."""
    names = natsorted(labels.drop_duplicates().dropna(), key=str.casefold)
    if len(names) < 2:
        raise InputError(f"{source}: every label is '{names[0]}'. A study needs two classes; check dataset.label.")
    if positive is None:
        if len(names) > 2:
            return tuple(names)
        positive = likely_positive(names)
    match = next((name for name in names if name.casefold() == str(positive).strip().casefold()), None)
    if match is None:
        raise InputError(f"{source} has no label '{positive}' (dataset.positive). {suggest(str(positive), names)}")
    others = [name for name in names if name != match]
    return others[0] if len(others) == 1 else f"not {match}", match


def positive_by_words(labels: Sequence[str]) -> str | None:
    """Of two labels, the one that names the disorder, or ``None`` if their words do not settle it.

    Examples
    --------
    >>> positive_by_words(["affected", "unaffected"]), positive_by_words(["1", "2"])
    ('affected', None)
    """
    first, second = labels
    ranks = _rank(first, second), _rank(second, first)
    if ranks[0] == ranks[1] or (min(ranks) >= _UNKNOWN and set(ranks) != {_UNKNOWN, _CASE}):
        return None
    return first if ranks[0] > ranks[1] else second


def likely_positive(labels: Sequence[str]) -> str:
    """Of two sorted labels, the one whose words lean to a disorder, and else the last."""
    first, second = labels
    return first if _rank(first, second) > _rank(second, first) else second


def notes_on_guess(classes: Sequence[str]) -> list[str]:
    """For classes whose positive one, the last, was not given: a sentence that calls it a guess, if it is one."""
    if len(classes) != 2 or positive_by_words(classes):
        return []
    return [
        f"{_GUESS} '{classes[1]}': the labels do not say which of '{classes[0]}' and '{classes[1]}' is the disorder. "
        "Name it with dataset.positive."
    ]


def without_guess(notes: Sequence[str]) -> tuple[str, ...]:
    """A cohort's notes, less that of ``notes_on_guess``."""
    return tuple(note for note in notes if not note.startswith(_GUESS))


def _rank(label: str, other: str) -> int:
    whole, words = label.casefold(), words_of(label)
    if _NO.fullmatch(whole):
        return _DENIED
    if _YES.fullmatch(whole):
        return _CASE
    said = [word for word in words if not _NEGATIONS.fullmatch(word)]
    is_negated = len(said) < len(words) or (whole.endswith("-") and other.endswith("+"))
    rank = _rank_of_words(said)
    prefixed = _NEGATING_PREFIX.fullmatch("".join(said))
    if prefixed and rank == _UNKNOWN:  # unaffected, atypical, noncancer
        rank = _rank_of_words([prefixed[2]])
        denies_other = prefixed[1].startswith("no") and prefixed[2] == "".join(words_of(other))
        is_negated |= rank != _UNKNOWN or denies_other
    if not is_negated:
        return rank
    return _CASE if rank == _CONTROL else _DENIED


def _rank_of_words(words: list[str]) -> int:
    """A word for health goes first, as in ``vocally healthy cases`` or ``PD control``."""
    for known, rank in ((_HEALTHY, _CONTROL), (_DISORDERS, _PARTICULAR), (_ILL, _CASE)):
        if any(map(known.fullmatch, words)):
            return rank
    return _UNKNOWN
