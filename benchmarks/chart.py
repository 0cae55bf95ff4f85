"""Draw the rows that `speed --save` wrote: python -m benchmarks.chart rows.json docs/speed.svg"""

import json
import sys
from pathlib import Path

from matplotlib import pyplot, ticker


def draw(rows, path):
    pyplot.rcParams["svg.fonttype"] = "none"
    figure, panels = pyplot.subplots(
        1, 2, figsize=(9, 4.2), sharex=True, sharey=True, layout="constrained"
    )
    for panel, fixed, title in zip(
        panels, (False, True), ("New graph each call", "Fixed graph"), strict=True
    ):
        shown = [row for row in reversed(rows) if row["fixed"] == fixed and row["threads"] == 1]
        ratios = [row["ratios"]["ours"] for row in shown]
        colours = ["#0b5cad" if ratio >= 1 else "#b3261e" for ratio in ratios]
        bars = panel.barh(
            [row["case"] for row in shown], [ratio - 1 for ratio in ratios], left=1, color=colours
        )
        panel.bar_label(bars, [f"{ratio:.2f}" for ratio in ratios], padding=2, fontsize=8)
        panel.axvline(1, color="black", linewidth=0.8)
        panel.set(
            title=title,
            xscale="log",
            xlim=(0.7, 40),
            xlabel="fastest peer's time / ours, one thread",
        )
        panel.set_xticks([1, 2, 4, 8, 16], ["1", "2", "4", "8", "16"])
        panel.xaxis.set_minor_locator(ticker.NullLocator())
    figure.savefig(path, metadata={"Date": None} if path.endswith(".svg") else None)


if __name__ == "__main__":
    draw(json.loads(Path(sys.argv[1]).read_text()), sys.argv[2])
