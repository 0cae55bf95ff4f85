"""A report as one page, with no scripts and nothing to fetch."""

import math
from collections import Counter
from importlib import resources
from typing import Any

import jinja2

from gcn_export.reports import content
from gcn_export.reports.content import HEADINGS, NUMERIC_COLUMNS, printable
from gcn_export.reports.results import Counterexample, Results

LEFT, RIGHT, TOP, BOTTOM = 70, 620, 20, 270
LOWEST, HIGHEST = -4, 6  # Powers of ten of the share of the tolerance.
MOST_NODES_DRAWN = 40
CENTRE, RING, NODE_RADIUS = 170, 115, 15


def as_html(report: Results) -> str:
    source = resources.files(__package__).joinpath("report.html.jinja").read_text("utf-8")
    template: jinja2.Template = jinja2.Template(
        source, autoescape=True, undefined=jinja2.StrictUndefined
    )
    return template.render(
        passed=report.passed,
        tally=content.tally(report),
        compared=content.compared(report),
        verdict=content.verdict(report),
        next_step=content.next_step(report),
        headings=HEADINGS,
        numeric=NUMERIC_COLUMNS,
        rows=[content.row(check) for check in content.checks_of(report)],
        findings=content.findings(report),
        chart=_chart(report),
        drawing=_drawing(report.counterexample),
    )


def _chart(report: Results) -> dict[str, Any] | None:
    points = [
        (printable(check.case), *point)
        for check in report.checks
        if check.difference is not None
        for point in check.difference.by_degree
    ]
    if not points:
        return None
    decades = max(math.ceil(math.log10(max(degree for _, degree, _ in points) + 1)), 1)

    def x(degree: int) -> float:
        return round(LEFT + (RIGHT - LEFT) * math.log10(degree + 1) / (decades + 0.05), 1)

    def y(used: float) -> float:
        power = math.log10(min(max(used, 10.0**LOWEST), 10.0**HIGHEST))
        return round(BOTTOM - (BOTTOM - TOP) * (power - LOWEST) / (HIGHEST - LOWEST), 1)

    return {
        "points": [
            (x(d), y(used), used > 1, f"{case}: degree {d}, {used:.2g}") for case, d, used in points
        ],
        "x_ticks": [
            (x(degree), f"{degree:,}") for degree in (0, *(10**n for n in range(decades + 1)))
        ],
        "y_ticks": [(y(10.0**n), f"{10.0**n:g}") for n in range(LOWEST, HIGHEST + 1, 2)],
        "limit": y(1),
        "frame": (LEFT, RIGHT, TOP, BOTTOM),
    }


def _drawing(found: Counterexample | None) -> dict[str, Any] | None:
    if found is None or not found.nodes or found.nodes > MOST_NODES_DRAWN:
        return None
    spots = [
        complex(math.sin(turn := math.tau * n / found.nodes), -math.cos(turn))
        for n in range(found.nodes)
    ]
    centres = [CENTRE * (1 + 1j) + RING * spot * (found.nodes > 1) for spot in spots]
    edges = []
    for (source, target), count in Counter(found.edges).items():
        a, b = centres[source], centres[target]
        if source == target:
            out = spots[source] * NODE_RADIUS
            curve = (
                a + out * (0.8 - 0.6j),
                a + out * (4 - 2j),
                a + out * (4 + 2j),
                a + out * (0.8 + 0.6j),
            )
        else:  # A bow keeps the two directions apart.
            step = (b - a) / abs(b - a) * NODE_RADIUS
            curve = (a + step, (2 * a + b) / 3 + step * 1j, (a + 2 * b) / 3 + step * 1j, b - step)
        start, *rest = (f"{point.real:.1f},{point.imag:.1f}" for point in curve)
        middle = (curve[1] + curve[2]) / 2
        edges.append((f"M{start} C{' '.join(rest)}", round(middle.real), round(middle.imag), count))
    nodes = [(round(c.real), round(c.imag), n == found.worst_node) for n, c in enumerate(centres)]
    return {"nodes": nodes, "edges": edges, "radius": NODE_RADIUS}
