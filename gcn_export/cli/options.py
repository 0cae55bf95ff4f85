"""The options that several commands share."""

from collections.abc import Callable
from typing import Any

import click

from gcn_runtime.cli.common import FILE, GRAPH, graph_options, json_option, options

seed_option = click.option(
    "--seed", type=click.IntRange(0, 2**32 - 1), default=0, show_default=True
)
model_options = options(
    click.argument("model"),
    click.option("--arg", "arguments", multiple=True, help="A constructor argument: hidden=16."),
    click.option("-w", "--weights", type=FILE, help="A checkpoint to load into the model."),
    click.option("--weights-key", help="Which state dict, if the checkpoint holds several."),
    click.option("--example", type=GRAPH, help="A graph file that the model runs on."),
    graph_options,
    click.option("--dense", is_flag=True, help="Hand the model its adjacency as a dense matrix."),
    click.option(
        "--normalize",
        type=click.Choice(["symmetric", "row"]),
        help="Normalise A + I inside the file.",
    ),
    click.option(
        "--normalize-features", type=click.Choice(["row"]), help="Scale features inside the file."
    ),
)
parity_options = options(
    click.option("--graph", "graphs", type=GRAPH, multiple=True, help="A further graph to check."),
    click.option(
        "--device",
        "devices",
        multiple=True,
        default=["cpu"],
        help="cpu, cuda or cuda:N; repeatable.",
    ),
    seed_option,
    click.option("--rtol", type=float, help="Your own relative tolerance."),
    click.option("--atol", type=float, help="Your own absolute tolerance."),
    click.option(
        "--min-agreement",
        default=0.99,
        show_default=True,
        help="The share of labels, or of each column's values, that int8 or fp16 must keep.",
    ),
    click.option(
        "--max-error",
        default=0.03,
        show_default=True,
        help="The largest error of int8 or fp16, as a share of its column's range.",
    ),
    click.option("--save-failure", type=FILE, help="Where to save the smallest failing graph."),
    click.option("--junit", type=FILE, help="Also write the report as JUnit XML."),
    click.option("--markdown", type=FILE, help="Also write the report as Markdown."),
    click.option("--html", type=FILE, help="Also write the report as one HTML page."),
    json_option,
)


def output_option[Command: Callable[..., Any]](default: str) -> Callable[[Command], Command]:
    return click.option("-o", "--output", type=FILE, default=default, show_default=True)


recipe_options = options(
    click.option("--hidden", type=click.IntRange(1)),
    click.option("--layers", type=click.IntRange(1)),
    click.option("--dropout", type=click.FloatRange(0, 1, max_open=True)),
    click.option("--learning-rate", "--lr", type=click.FloatRange(0, min_open=True)),
    click.option("--weight-decay", type=click.FloatRange(0)),
    click.option("--epochs", type=click.IntRange(1)),
    click.option("--normalize-features", type=click.Choice(["row", "none"])),
)
