"""Users' text: made safe to show without changing how it reads, and matched to patterns."""

import re
from collections.abc import Callable, Iterable, Sequence
from fnmatch import translate

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_FIGURE = re.compile(r"[-+−<]?\d[\d.,]*( ?[^\W\d]{1,3}|[%×])?|")
_FORMULA = re.compile(r"\s*[-=+@]|[\t\r\n']")


def printable(text: str) -> str:
    """The text with its control characters escaped, for a terminal or an SVG file."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


def is_figure(text: str) -> bool:
    """Whether a cell is empty or a number with its unit, which a table sets to the right."""
    return bool(_FIGURE.fullmatch(text))


def inert_cell(text: str) -> str:
    """Text for a CSV cell, after an apostrophe if a spreadsheet would compute or change it."""
    return f"'{text}" if _FORMULA.match(text) else text


def shortened(name: str, most: int = 40) -> str:
    """A name on one line, less its middle if it is long: names often differ only at an end."""
    name = printable(name).replace("\n", "\\n")
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"


def series(words: Sequence[object], conjunction: str) -> str:
    """Words as a sentence lists them, such as "0, 1 and 2"."""
    *others, last = map(str, words)
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def first_few(words: Sequence[str], most: int = 3, show: Callable[[str], str] = str) -> str:
    """The same for a list that may be long, such as "a, b, c and 5 more"."""
    rest = [f"{len(words) - most:,} more"] * (len(words) > most)
    return series([*map(show, words[:most]), *rest], "and")


def matching(patterns: Sequence[str], names: Iterable[str]) -> list[bool]:
    """Whether each name fits a pattern. Only `*` is special, and letter case makes no difference.

    Brackets stand for themselves, since the names of tests and templates are full of them.
    """
    globs = [re.sub(r"[\[?]", r"[\g<0>]", pattern) for pattern in patterns]
    fits = re.compile("|".join(map(translate, globs)), re.IGNORECASE).match
    return [fits(name) is not None for name in names]
