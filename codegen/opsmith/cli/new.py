"""`opsmith new`: start a spec."""

import shlex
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
) -> None:
    """Write NAME.yaml, a commented spec that already works."""
    is_path = name.endswith((".yaml", ".yml"))
    op = text_node(Path(name).stem if is_path else name, "NAME").identifier()
    path = Path(name if is_path else f"{op}.yaml")
    argument = shlex.quote(str(path))
    text = render_template("new_spec.yaml.j2", op=op)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise OpsmithError(f"{path} already exists, and is left as it is") from None
    print(f"Wrote {path}. Edit its forward, then run:")
    print(f"    opsmith verify {argument}\n    opsmith explain {argument}\n    opsmith test {argument}")
    print(f"For completion in an editor, the JSON Schema is {SPECS / 'spec.schema.json'}")
