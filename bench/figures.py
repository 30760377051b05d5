"""A benchmark's table: on the terminal as it grows, and at the end in a data file."""

import argparse
import csv
from pathlib import Path

_ROOT = Path(__file__).parents[1]


def add_publish_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--publish", action="store_true", help="write the data file to docs/ too")


class Figures:
    def __init__(self, name: str, *head: str) -> None:
        self._name = name
        self._rows: list[tuple[str, ...]] = []
        self.add(*head)
        print(f"| --- |{' --: |' * (len(head) - 1)}")

    def add(self, *cells: str) -> None:
        self._rows.append(cells)
        print(f"| {' | '.join(cells)} |", flush=True)

    def save(self, *, publish: bool) -> None:
        published = [_ROOT / f"docs/performance-{self._name}.csv"] * publish
        for path in [_ROOT / f"build/bench/{self._name}.csv", *published]:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("w", newline="") as file:
                csv.writer(file, lineterminator="\n").writerows(self._rows)
