"""Writes a key's default and its allowed values as the cells of a Markdown table."""

import re
from collections.abc import Callable, Iterable

from key_survey import Case
from key_trace import Read, inline_toml

# A limit of this size only keeps a number inside its type.
NO_LIMIT = 1e18
TYPES = {
    "boolean": "`true` or `false`",
    "any_number": "any number, `nan` or `inf`",
    "text": "text",
    "path": "a path",
    "rate": "a rate",
    "duration": "a time above 0",
    "duration_or_zero": "a time",
}
NUMERIC = {"integer": "a whole number", "integers": "a list of whole numbers", "number": "a number"}


def listed(words: Iterable[str], conjunction: str = "or") -> str:
    *first, last = words
    return f"{', '.join(first)} {conjunction} {last}" if first else last


def names(words: Iterable[str], conjunction: str = "or") -> str:
    return listed((f"`{word}`" for word in words), conjunction)


def number(written: str) -> str:
    value = float(written)
    if value.is_integer() and abs(value) > 1e9 and int(value).bit_count() == 1:
        return f"{'-' * (value < 0)}2^{int(value).bit_length() - 1}"
    if value.is_integer() and abs(value) < 1e12:
        return f"{int(value):,}"
    return re.sub(r"e\+?(-?)0*", r"e\1", f"{value:.7g}")


def size(written: str) -> str:
    count, unit = int(written), 0
    while count >= 1024 and count % 1024 == 0:
        count, unit = count // 1024, unit + 1
    return f"{count} {['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB'][unit]}"


def bounds(read: Read) -> str:
    show = size if read.type == "size" else number
    least, most = read.limits
    if abs(float(most)) < NO_LIMIT:
        return f" from {show(least)} to {show(most)}"
    return f", {show(least)} or more" if abs(float(least)) < NO_LIMIT else ""


def allowed_of(read: Read) -> str:
    if read.type in NUMERIC or read.type == "size":
        return NUMERIC.get(read.type, "a size") + bounds(read)
    if read.type == "choices":
        return f"a list of {names(read.limits)}"
    return names(read.limits) if read.type == "choice" else TYPES[read.type]


def default_of(read: Read) -> str:
    if not read.fallback:
        return "none"
    if read.type in (*NUMERIC, "any_number"):
        return number(read.fallback)
    if read.type == "choices":
        return f"`{inline_toml(read.fallback.split())}`"
    return f"`{read.fallback}`" if read.type == "boolean" else f'`"{read.fallback}"`'


def conditions(cases: list[Case]) -> str:
    values: dict[str, dict[str, None]] = {}
    for case in cases:
        if case.change:
            name, value = case.change
            word = f"`{str(value).lower()}`" if isinstance(value, str | bool) else "given"
            values.setdefault(name.split(".")[-1], {})[word] = None
    changes = [f"where `{key}` is {listed(each)}" for key, each in values.items()]
    whens = dict.fromkeys(case.when for case in cases if not case.change)
    return listed([*whens, *changes], "and")


def by_condition(cases: list[Case], show: Callable[[Read], str]) -> str:
    """The usual value, and then each other value with the conditions under which it holds."""
    usual = show(cases[0].read)
    others: dict[str, list[Case]] = {}
    for case in cases:
        if show(case.read) != usual and (case.change or case.when):
            others.setdefault(show(case.read), []).append(case)
    if others and cases[0].change:
        usual += " " + conditions([case for case in cases if show(case.read) == usual])
    return "; ".join([usual, *(f"{value} {conditions(each)}" for value, each in others.items())])


def default_cell(cases: list[Case], template: str | None) -> str:
    defaults = [case for case in cases if case.read.is_default]
    if template is not None:
        return template.format(default_of((defaults or cases)[0].read))
    return by_condition(defaults, default_of) if defaults else "none"


def allowed_cell(cases: list[Case], template: str | None) -> str:
    return (template or "{}").format(
        by_condition(cases, allowed_of), first=allowed_of(cases[0].read)
    )
