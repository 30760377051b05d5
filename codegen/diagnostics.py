"""Mistakes in a catalogue, reported as a compiler would."""

import difflib
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from .limits import MAX_MISTAKES

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Location:
    """A place in a file's text."""

    path: str
    text: str = ""
    index: int = 0

    def describe(self, message: str, severity: str = "error") -> str:
        start = self.text.rfind("\n", 0, self.index) + 1
        line = self.text[start:].split("\n", 1)[0].rstrip("\r\0").lstrip("\ufeff")
        before = self.text[start : self.index].lstrip("\ufeff")
        number = self.text.count("\n", 0, start) + 1
        heading = f"{self.path}:{number}:{len(before) + 1}: {severity}: {message}"
        return (
            f"{heading}\n  {line}\n  {''.join(map(_blank, before))}^" if line.strip() else heading
        )


def _blank(letter: str) -> str:
    """As wide as the letter is in a terminal."""
    if letter == "\t":
        return letter
    is_wide = unicodedata.east_asian_width(letter) in "WF"
    return "" if unicodedata.combining(letter) else "  " if is_wide else " "


class CatalogueError(Exception):
    """One mistake. `subject` is the op or dtype that it lies in."""

    def __init__(self, at: Location, cause: str) -> None:
        super().__init__(at, cause)
        self.at = at
        self.cause = cause
        self.subject = ""
        self.others: list[CatalogueError] = []  # Found with it, but not caused by it.

    def __str__(self) -> str:
        return self.at.describe(f"{self.subject}: {self.cause}" if self.subject else self.cause)


class RequestError(ValueError):
    """The catalogue is right, but what is asked of it is not."""


class Report:
    """Gathers the mistakes of independent parts, so that one run shows them all."""

    def __init__(self) -> None:
        self.errors: list[CatalogueError] = []
        self.broken: set[str] = set()  # Declared with a mistake, so their uses are none.
        self.has_given_up = False

    @contextmanager
    def within(self, subject: str = "", at: Location | None = None) -> Iterator[None]:
        try:
            try:
                yield
            except RecursionError:
                if at is None:
                    raise
                raise CatalogueError(at, "an expression is nested too deeply") from None
        except CatalogueError as error:
            self.add([error, *error.others], subject)

    def add(self, errors: Iterable[CatalogueError], subject: str = "") -> None:
        for error in errors:
            error.subject, error.others = error.subject or subject, []
            self.errors.append(error)

    def gives_up(self, at: Location) -> bool:
        """Whether the mistakes are too many to go on to the part at this place."""
        if len(self.errors) >= MAX_MISTAKES and not self.has_given_up:
            self.has_given_up = True
            self.add([CatalogueError(at, f"stopped here, after {MAX_MISTAKES} mistakes or more")])
        return self.has_given_up

    def stop_on_mistake(self) -> None:
        """Hands the mistakes to the report outside this one."""
        if self.errors:
            self.errors[0].others = self.errors[1:]
            raise self.errors[0]

    def finish(self) -> None:
        distinct: dict[tuple[int, str], CatalogueError] = {}
        for error in self.errors:
            claim = error.cause.split(";")[0]
            if not (claim.startswith("unknown ") and claim.split("'")[1] in self.broken):
                distinct.setdefault((error.at.index, claim), error)
        if self.errors:
            ordered = sorted(distinct.values(), key=lambda error: error.at.index)
            raise ExceptionGroup("the catalogue has mistakes", ordered or self.errors)


def each(function: Callable[[Item], Result], items: Iterable[Item]) -> tuple[Result, ...]:
    """As `map`, but it goes on after a mistake, and then raises them all."""
    report, results = Report(), []
    for item in items:
        with report.within():
            results.append(function(item))
    report.stop_on_mistake()
    return tuple(results)


def nearest(name: str, known: Iterable[str]) -> str | None:
    return next(iter(difflib.get_close_matches(name, list(known), n=1)), None)


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    """The message for a name that does not exist, with the nearest one that does."""
    close = nearest(name, known)
    return f"unknown {what} '{name}'" + (f"; did you mean '{close}'?" if close else "")
