"""What the commands share: exit codes, `--json`, and the options for a graph and a session."""

import csv
import json
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import click

from gcn_runtime.errors import GcnError
from gcn_runtime.extras import optional_imports
from gcn_runtime.files.json_values import without_nan
from gcn_runtime.serving.routing import EngineName
from gcn_runtime.session import Session, load

OUTPUTS_DISAGREE = 1
BAD_USAGE = 2
OUR_BUG = 70
INTERRUPTED = 130
BROKEN_PIPE = 141

FILE = click.Path(dir_okay=False, path_type=Path)
GRAPH = click.Path(path_type=Path)  # A folder holds the tables of a heterogeneous graph.


class Commands(click.Group):
    """A group whose exit code 1 means that outputs disagree, and nothing else."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with optional_imports():
                return super().invoke(ctx)
        except click.ClickException, click.exceptions.Exit:
            raise
        except KeyboardInterrupt:
            ctx.exit(INTERRUPTED)
        except BrokenPipeError:
            sys.stdout = None
            ctx.exit(BROKEN_PIPE)
        except GcnError as error:
            message, code = str(error), error.exit_code
        except OSError as error:
            message, code = f"{error.filename or 'A file'}: {error.strerror or error}", BAD_USAGE
        except MemoryError:
            message, code = "The input does not fit in this machine's memory.", BAD_USAGE
        except Exception as error:
            traceback.print_exc()
            message, code = f"This is a bug in gcn-export: {error!r}", OUR_BUG
        if ctx.meta.get("json"):
            click.echo(json.dumps({"error": message, "exit_code": code}))
        click.echo(f"Error: {message}", err=True)
        raise click.exceptions.Exit(code)


def options[Command](*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    """Several click options as one decorator."""

    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


json_option = click.option(
    "--json",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=lambda ctx, _, wanted: ctx.meta.update(json=wanted),
    help="Print the result as JSON.",
)

graph_options = options(
    click.option("--features", type=FILE, help="A table or .npy file of node features."),
    click.option(
        "--undirected/--directed",
        default=None,
        help="Add the reverse of each one-way edge, or keep the edges as they are.",
    ),
    click.option(
        "--rows",
        type=click.Choice(["sources", "targets"]),
        help="Which end of an edge a row of an adjacency matrix is.",
    ),
    click.option("--source-column", help="The edge table's column of sources: a name, or from 1."),
    click.option("--target-column", help="Its column of targets."),
    click.option("--id-column", help="The feature table's column of ids, or none."),
    click.option("--label-column", help="The column that holds labels."),
    click.option(
        "--feature-columns",
        multiple=True,
        callback=lambda ctx, _, given: tuple(n for row in csv.reader(given) for n in row) or None,
        help="The columns that are features, as in age,income.",
    ),
    click.option("--header/--no-header", default=None, help="Whether an unclear first row is one."),
    click.option("--encoding", help="That of the text files, if not UTF-8."),
    click.option("--drop-unknown", is_flag=True, help="Leave out edges that name unknown nodes."),
    click.option("--weight-column", help="The edge table's weight column: a name, or from 1."),
    click.option(
        "--first-id",
        type=click.IntRange(0, 1),
        help="The id of the first row of features without ids.",
    ),
    click.option("--ignore-weights", is_flag=True, help="Read the graph as unweighted."),
)
request_options = options(
    click.argument("graph", type=GRAPH, required=False),
    graph_options,
    click.option("--pairs", type=FILE, help="A table of the node pairs that a link model scores."),
)
session_options = options(
    click.option("--device", default="cpu", show_default=True, help="cpu, cuda, cuda:N or auto."),
    click.option("--threads", type=click.IntRange(1), help="Threads a call; default: the cores."),
    click.option(
        "--engine",
        type=click.Choice(get_args(EngineName)),
        default="auto",
        show_default=True,
        help="The file's own operators, or the kernels of the extra 'fast'.",
    ),
    json_option,
)


def open_session(model: Path, device: str, threads: int | None, engine: EngineName) -> Session:
    session = load(model, device=device, threads=threads, engine=engine)
    if engine == "fused" != session.engine_name:
        progress(f"The engine is {session.engine_note}.")
    if session.device_note:
        progress(session.device_note)
    return session


def wants_json() -> bool:
    return bool(click.get_current_context().meta.get("json"))


def show(text: object, data: Any) -> None:
    """Print a command's result, as `text` or, under `--json`, as `data`."""
    click.echo(json.dumps(without_nan(data), indent=2) if wants_json() else str(text))


def progress(*messages: str) -> None:
    for message in messages:
        click.echo(message, err=True)
