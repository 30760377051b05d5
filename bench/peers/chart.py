"""A dot for each case's ratio: a panel for each comparison, and a row for each family."""

import statistics
from pathlib import Path

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from .report import comparisons
from .results import Results
from .traits import FAMILIES

_LIMITS = (1 / 16, 64)  # A dot beyond them is drawn at the edge.
_TICKS = {0.1: "0.1", 0.3: "0.3", 1: "1", 3: "3", 10: "10", 30: "30"}
_COLOURS = {"memory": "#1f6fb2", "math": "#e08214", "view": "#888888"}


def draw_chart(results: Results, path: Path) -> None:
    shown = comparisons(results)
    figure = Figure(figsize=(10, 3.4), layout="constrained")
    panels = figure.subplots(1, max(len(shown), 1), sharey=True, squeeze=False)[0]
    random = np.random.default_rng(0)
    for panel, comparison in zip(panels, shown, strict=False):
        ratios = comparison.ratios(results)
        for bound, colour in _COLOURS.items():
            dots = [(ratio, FAMILIES.index(r.family)) for ratio, r in ratios if r.bound == bound]
            x, y = np.reshape(dots, (-1, 2)).T
            spread = y + random.uniform(-0.3, 0.3, len(y))
            panel.plot(x.clip(*_LIMITS), spread, ".", color=colour, markersize=4, label=bound)
        mean = statistics.geometric_mean(ratio for ratio, _ in ratios)
        panel.axvline(1, color="black", linewidth=0.8)
        panel.axvline(mean, color="black", linewidth=0.8, linestyle="--")
        panel.set_title(f"{comparison.against}\ngeometric mean {mean:.2f} (dashed)", fontsize=9)
        panel.set_xscale("log")
        panel.set_xlim(_LIMITS[0] / 1.2, _LIMITS[1] * 1.2)
        panel.set_xticks(list(_TICKS), list(_TICKS.values()))
        panel.minorticks_off()
    panels[0].set_yticks(range(len(FAMILIES)), FAMILIES)
    panels[0].invert_yaxis()
    if shown:
        handles, labels = panels[0].get_legend_handles_labels()
        figure.legend(handles, labels, loc="outside right center", frameon=False)
    figure.supxlabel("The peer's time over opforge's: right of 1, opforge is faster", fontsize=9)
    # Text stays text, and the same results give the same bytes.
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "opforge"}):
        figure.savefig(path, metadata={"Date": None})
