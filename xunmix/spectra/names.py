"""Names for spectra: text, and each one different."""

from collections import Counter
from collections.abc import Iterable


def unique_names(names: Iterable[object]) -> list[str]:
    """Keep the first use of each name, number the later ones, and name the nameless."""
    texts = [_text(name) or f"spectrum {place}" for place, name in enumerate(names, 1)]
    taken, uses, unique = set(texts), Counter[str](), []
    for text in texts:
        uses[text] += 1
        name = text
        if uses[text] > 1:
            while (name := f"{text} ({uses[text]})") in taken:
                uses[text] += 1
            taken.add(name)
        unique.append(name)
    return unique


def _text(name: object) -> str:
    return (name.decode(errors="replace") if isinstance(name, bytes) else str(name)).strip()
