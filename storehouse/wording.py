"""Counts in words. Phrases are written in the plural, and made singular here."""

import re
from collections.abc import Mapping

_NOUNS = {"gases": "gas", "minima": "minimum", "searches": "search"}
_VERBS = {"are": "is", "were": "was", "have": "has", "do": "does"}
_VERBS |= {verb: f"{verb}s" for verb in ("differ", "fit", "hold", "lack", "stay", "train")}
_PRONOUNS = {"they": "it", "them": "it", "their": "its"}
_QUALIFIERS = (
    "adsorbate|adsorption|clean|cluster|DFT|energy|force|held-out|initial|job|model|more|other|reaction|rebuilt|"
    "single point|training|whole|[a-z]+ed"
)
# The counted noun, or a list of them.
_SUBJECT = re.compile(rf"(?:(?:{_QUALIFIERS}) )*(?:(?:[a-z]+s, )+[a-z]+s and )?(?!is )(?:[a-z]+s|minima)\b")


def agreeing(count: int, phrase: str) -> str:
    """`phrase`, which begins with its noun or its verb, as it follows `count`. What follows a colon stays."""
    if count != 1:
        return phrase
    subject = found[0] if (found := _SUBJECT.match(phrase)) else ""
    rest, colon, quoted = phrase.removeprefix(subject).partition(":")
    rest = re.sub(r"(^ ?| and | that | they )([a-z]+)\b", lambda word: word[1] + _VERBS.get(word[2], word[2]), rest)
    rest = re.sub(r"\b(they|them|their)\b", lambda word: _PRONOUNS[word[0]], rest)
    return re.sub(r"[a-z]+", lambda word: _singular(word[0]), subject) + rest + colon + quoted


def _singular(word: str) -> str:
    return _NOUNS.get(word) or re.sub("s$", "", re.sub("ies$", "y", word))


def counted(count: int, phrase: str) -> str:
    return f"{count:,} {agreeing(count, phrase)}"


def listed(counts: Mapping[str, int]) -> str:
    return ", ".join(counted(count, noun) for noun, count in counts.items() if count)
