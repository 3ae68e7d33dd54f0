"""What a release promises, as lines of text, and which of those lines a later version has broken.

`PYTHONPATH=tests python -m support.release` records this checkout in tests/release/VERSION/.
"""

import ast
import dataclasses
import enum
import inspect
import re
import shutil
import tempfile
import typing
from importlib import import_module
from pathlib import Path

import typer
import yaml

import opsmith
from opsmith import cli
from support.c_api import exported
from support.processes import CHECKOUT, OPSMITH, run
from support.spec_meaning import FORMAT_1, meaning_of
from support.toolchains import require_program

RELEASES = CHECKOUT / "tests" / "release"
# The classes that `verify_formula` returns are internal, but for the attributes that docs/verifying.md names.
_RETURNED = {
    "Finding": "verdict counterexample warnings reason holds_for difference",
    "Counterexample": "sizes params inputs index expected found text",
}


def python_surface():
    for name in opsmith.__all__:
        yield from _described(f"opsmith.{name}", getattr(opsmith, name))
    for module in (import_module(f"opsmith.{name}") for name in dir(opsmith) if name not in opsmith.__all__):
        aliases = [f"_{name}" for name in module.__all__ if module.__name__ == "opsmith.thnn"]
        for name in [*module.__all__, *filter(vars(module).get, aliases)]:
            yield from _described(f"{module.__name__}.{name}", getattr(module, name))

    (finding,) = typing.get_args(typing.get_type_hints(opsmith.verify_formula)["return"])
    counterexample, _ = typing.get_args(typing.get_type_hints(finding)["counterexample"])
    for returned, (label, documented) in zip((finding, counterexample), _RETURNED.items(), strict=True):
        members = [*dir(returned), *(field.name for field in dataclasses.fields(returned))]
        yield from (f"{label}.{name}" for name in documented.split() if name in members)


def _described(path, value):
    yield path
    if isinstance(value, opsmith.Op):
        for direction in ("forward", "backward"):
            yield from _described(f"{path}.{direction}", getattr(value, direction))
    elif inspect.isclass(value):
        yield from _class(path, value)
    elif callable(value):
        yield _signature(path, value)
        for name, hint in inspect.get_annotations(value).items():
            if name == "return" and path.startswith("opsmith.ops."):
                yield f"{path} returns {', '.join(hint._fields)}"
            yield from (f"{path} takes {name}={choice}" for choice in _choices(hint))
        if operator := getattr(value, "operator", None):
            yield f"{path}.operator is {operator._schema}"


def _class(path, cls):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("opsmith")]
    for base in cls.__mro__[1:]:
        if base not in (object, typing.Generic) and (base not in ours or base.__name__ in opsmith.__all__):
            yield f"{path} derives from {base.__name__}"
    if any({"__init__", "__new__"} & vars(base).keys() for base in ours):
        yield _signature(path, cls)
    # Attributes are annotated in the class, or set by its constructor.
    for base in ours:
        assigned = "__init__" in vars(base) and re.findall(r"self\.(\w+) =", inspect.getsource(base.__init__))
        for name in sorted({*vars(base), *inspect.get_annotations(base), *(assigned or ())}):
            if not name.startswith("_"):
                member = vars(base).get(name)
                yield from _described(f"{path}.{name}", member if inspect.isfunction(member) else None)


def _signature(path, function):
    signature = inspect.signature(function)
    bare = [parameter.replace(annotation=parameter.empty) for parameter in signature.parameters.values()]
    return f"{path}{inspect.Signature(bare)}"


def _choices(hint):
    if typing.get_origin(hint) is typing.Literal:
        return list(typing.get_args(hint))
    if inspect.isclass(hint) and issubclass(hint, enum.Enum):
        return [member.value for member in hint]
    return [choice for part in typing.get_args(hint) for choice in _choices(part)]


def command_line_surface():
    group = typer.main.get_command(cli._application([]))
    for path, command in {"opsmith": group, **{f"opsmith {n}": c for n, c in group.commands.items()}}.items():
        yield path
        hints = typing.get_type_hints(command.callback)
        arguments = [parameter for parameter in command.params if not parameter.opts[0].startswith("-")]
        for parameter in command.params:
            names = [*parameter.opts, *parameter.secondary_opts]
            if parameter in arguments:
                names = [f"argument {arguments.index(parameter) + 1}"]
            for name in names:
                is_flag = getattr(parameter, "is_flag", False)
                yield f"{path} {name}{'' if is_flag else ' VALUE'}"
                yield from (f"{path} {name} {choice}" for choice in _choices(hints.get(parameter.name)))
                if parameter.multiple or parameter.nargs == -1:
                    yield f"{path} {name} repeats"
                if parameter.default is not None and not is_flag:
                    yield f"{path} {name} defaults to {parameter.default}"
            if parameter.required:
                yield f"{path} requires {names[0]}"
    for hook in yaml.safe_load((CHECKOUT / ".pre-commit-hooks.yaml").read_text()):
        yield f"pre-commit hook {hook['id']}"


def cmake_surface():
    folder = Path(run(*OPSMITH, "--cmake-dir").stdout.strip())
    package = "".join(path.read_text() for path in sorted(folder.glob("*.cmake")))
    for name, positional, body in re.findall(r"(?ms)^function\((opsmith_\w+)(.*?)\)(.*?)^endf", package):
        yield f"{name} takes first:{positional}"
        keywords = re.findall(r'"(.*?)"', re.search(r"cmake_parse_arguments\((.*?)\)", body, re.DOTALL)[1])
        for listed, values in zip(keywords, ("", " VALUE", " VALUE..."), strict=True):
            yield from (f"{name} takes {keyword}{values}" for keyword in listed.split(";") if keyword)
    tree = (CHECKOUT / "generated" / "CMakeLists.txt").read_text()
    for owner, text in (("the package", package), ("a generated tree", tree)):
        tested = set(re.findall(r"if\((?:NOT )?(?:DEFINED )?(OPSMITH_\w+)", text))
        yield from (f"{owner} reads {variable}" for variable in sorted(tested))
    yield from (f"a generated tree has {alias}" for alias in re.findall(r"add_library\((\S+) ALIAS", tree))


def c_surface(include, library):
    """Declarations as C++ sees them, less what is no part of a type: a parameter's name and its own const."""
    code = run(require_program("c++"), "-E", "-P", "-x", "c++", f"-I{include}", include / "miopen/miopen.h")
    text = re.sub(r'__attribute__\(\(.*?\)\)\)|extern "C" \{|^\}$', "", code.stdout, flags=re.MULTILINE)
    for declaration in (" ".join(part.split()) for part in text.split(";")):
        if not re.search("miopen|opsmith", declaration):
            continue
        if found := re.fullmatch(r"typedef enum \{(.*)\} (\w+)", declaration):
            yield from (f"{found[2]}: {each.strip()}" for each in found[1].split(",") if each.strip())
        elif found := re.fullmatch(r"(.*)\((.*)\)", declaration):
            yield f"{found[1]}({', '.join(_c_type(each.strip()) for each in found[2].split(','))})"
        else:
            yield declaration
    yield from (f"exports {name}" for name in sorted(exported(library)))


def _c_type(parameter):
    unnamed = re.sub(r" \w+( = .*)?$", r"\1", parameter)
    return unnamed if "*" in unnamed else unnamed.removeprefix("const ")


def broken(recorded, current):
    """The recorded lines that no longer hold, and what a recorded command newly requires."""
    recorded, current = list(recorded), list(current)
    signatures = {line.partition("(")[0]: line for line in current if _is_signature(line)}

    def holds(line):
        now = signatures.get(line.partition("(")[0]) if _is_signature(line) else None
        return line in current or " requires " in line or (now and _takes_every_call(line, now))

    added = [line for line in current if " requires " in line and line not in recorded]
    return [line for line in recorded if not holds(line)] + [
        line for line in added if line.partition(" requires ")[0] in recorded
    ]


def _is_signature(line):
    return re.match(r"opsmith\.[\w.]+\(", line)


def _takes_every_call(old_line, new_line):
    old, new = (
        ast.parse(f"def f({line.partition('(')[2]}: ...").body[0].args for line in (old_line, new_line)
    )
    (old_order, old_defaults), (new_order, new_defaults) = _parameters(old), _parameters(new)
    by_name = {parameter.arg for parameter in (*new.args, *new.kwonlyargs)}
    return (
        new_order[: len(old_order)] == old_order
        and all(parameter.arg in by_name for parameter in (*old.args, *old.kwonlyargs))
        and all(new_defaults[name] == default for name, default in old_defaults.items() if default)
        and all(default or name in old_defaults for name, default in new_defaults.items())
        and (not old.vararg or (new.vararg and new_order == old_order))
        and (not old.kwarg or new.kwarg)
    )


def _parameters(arguments):
    """The names that can be given by position, and the text of every name's default, or None."""
    order = [parameter.arg for parameter in (*arguments.posonlyargs, *arguments.args)]
    defaults = [None] * (len(order) - len(arguments.defaults)) + arguments.defaults + arguments.kw_defaults
    names = order + [parameter.arg for parameter in arguments.kwonlyargs]
    return order, {name: node and ast.unparse(node) for name, node in zip(names, defaults, strict=True)}


def _freeze_specs(into):
    """Copies the specs that are not frozen yet, with what they include."""
    from opsmith.spec import load_spec

    frozen = {path.read_bytes() for folder in (FORMAT_1, RELEASES) for path in folder.rglob("*.yaml")}
    catalogue = CHECKOUT / "specs"
    for spec in sorted(catalogue.glob("*.yaml")):
        files = load_spec(spec).files
        for file in () if frozen.issuperset(file.read_bytes() for file in files) else files:
            copy = into / file.resolve().relative_to(catalogue)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
    return [line for path in sorted(into.glob("*.yaml")) for line in meaning_of(path, into)]


def record():
    folder = RELEASES / opsmith.__version__
    if folder.exists():
        raise SystemExit(f"{folder} is recorded already; a new release needs a new version")
    with tempfile.TemporaryDirectory() as out:
        run(*OPSMITH, "build", "--target", "emulator", "--out", out)
        surfaces = {
            "python": list(python_surface()),
            "command_line": list(command_line_surface()),
            "cmake": list(cmake_surface()),
            "c": list(c_surface(Path(out) / "include", next(Path(out).rglob("libopsmith.so")))),
        }
    folder.mkdir(parents=True)
    for name, lines in (surfaces | {"specs": _freeze_specs(folder / "specs")}).items():
        (folder / f"{name}.txt").write_text("".join(f"{line}\n" for line in lines))


if __name__ == "__main__":
    record()
