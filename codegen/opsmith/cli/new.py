"""`opsmith new`: start a spec."""

import shlex
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from opsmith.errors import OpsmithError
from opsmith.paths import SPECS
from opsmith.render.environment import render_template
from opsmith.spec.yaml.document import text_node


def command(
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="The op's name, or the path of its .yaml file.")
    ],
    function: Annotated[
        str | None,
        typer.Option("--from", metavar="MODULE:FUNCTION", help="Trace this PyTorch function or module."),
    ] = None,
    examples: Annotated[
        list[str] | None,
        typer.Option(
            "--example",
            metavar="[NAME=]VALUE",
            help="An argument to trace it with: a tensor, as in bfloat16[4,64], or a Python literal.",
        ),
    ] = None,
) -> None:
    """Write NAME.yaml: a commented spec that already works, or that of a PyTorch function."""
    is_path = name.endswith((".yaml", ".yml"))
    op = text_node(Path(name).stem if is_path else name, "NAME").identifier()
    path = Path(name if is_path else f"{op}.yaml")
    argument = shlex.quote(str(path))
    if function is None and examples:
        raise OpsmithError("--example gives an argument to the function of --from, which is missing")
    text = _traced(op, function, examples or []) if function else render_template("new_spec.yaml.j2", op=op)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise OpsmithError(f"{path} already exists, and is left as it is") from None
    print(f"Wrote {path}. {'Read it' if function else 'Edit its forward'}, then run:")
    print(f"    opsmith verify {argument}\n    opsmith explain {argument}\n    opsmith test {argument}")
    print(f"For completion in an editor, the JSON Schema is {SPECS / 'spec.schema.json'}")


def _traced(op: str, function: str, examples: list[str]) -> str:
    if find_spec("torch") is None:
        raise OpsmithError("--from needs PyTorch: install opsmith[torch]")
    from opsmith.cli.new_from_function import traced_spec

    return traced_spec(op, function, examples)
