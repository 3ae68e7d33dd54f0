"""Runs the code blocks of a Markdown page, as a reader who follows it would.

A comment on the line before a fence says what to do with the block:

    <!-- run -->         run it: `sh` in bash, `python` in the page's one interpreter, and `console` in bash,
                         taking lines that start with "$ " as commands and the rest as their output
    <!-- run: slow -->   the same, but only in the slow tests
    <!-- file: NAME -->  save it
    <!-- output -->      its lines appear, in order, in what the last run printed; "..." matches anything
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass

from support.processes import CHECKOUT, run

_MARKED_BLOCK = re.compile(r"^<!-- (run|file|output)(?:: (.+?))? -->\n```(\w*)\n(.*?)^```$", re.M | re.S)
_INTERPRETER = """
import contextlib, io, json, sys, traceback
names = {"__name__": "__main__"}
for line in sys.stdin:
    printed, error = io.StringIO(), ""
    try:
        with contextlib.redirect_stdout(printed):
            exec(json.loads(line), names)
    except BaseException:
        error = traceback.format_exc()
    print(json.dumps([printed.getvalue(), error]), flush=True)
"""


@dataclass(frozen=True)
class Block:
    action: str
    detail: str
    language: str
    text: str


def marked_blocks(page):
    blocks = [Block(*groups) for groups in _MARKED_BLOCK.findall(page)]
    assert len(blocks) == len(re.findall(r"^\s*<!-- (?:run|file|output)", page, re.M)), "a mark has no block"
    return blocks


def assert_lines_appear(wanted, printed):
    remaining = iter(" ".join(line.split()) for line in printed.splitlines())
    for line in (" ".join(line.split()) for line in wanted if line.strip() not in ("", "...")):
        pattern = ".*".join(map(re.escape, line.split("...")))
        assert any(re.fullmatch(pattern, got) for got in remaining), f"{line!r} is not in:\n{printed}"


def run_blocks(blocks, folder, slow=False):
    """`folder` gets the checkout's specs and examples."""
    for name in ("specs", "examples"):
        shutil.copytree(CHECKOUT / name, folder / name)
    variables = {
        "PYTHONPATH": os.pathsep.join([str(CHECKOUT / "codegen"), str(CHECKOUT / "generated/python")]),
    }
    python = shlex.quote(sys.executable)
    preamble = f'python() {{ {python} "$@"; }}; opsmith() {{ python -m opsmith "$@"; }}; exec 2>&1\n'
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, "-c", _INTERPRETER], cwd=folder, env=os.environ | variables, **pipes
    ) as interpreter:

        def execute(block):
            if block.language == "python":
                print(json.dumps(block.text), file=interpreter.stdin, flush=True)
                printed, error = json.loads(interpreter.stdout.readline())
                assert not error, f"{block.text}\n{error}"
                return printed
            script, output = block.text, []
            if block.language == "console":
                lines = block.text.splitlines()
                script = "\n".join(line[2:] for line in lines if line.startswith("$ "))
                output = [line for line in lines if not line.startswith("$ ")]
            printed = run("bash", "-e", "-o", "pipefail", "-c", preamble + script, cwd=folder).stdout
            assert_lines_appear(output, printed)
            return printed

        printed = ""
        for block in blocks:
            if block.action == "file":
                (folder / block.detail).parent.mkdir(parents=True, exist_ok=True)
                (folder / block.detail).write_text(block.text)
            elif block.action == "run":
                printed = execute(block) if slow or block.detail != "slow" else None
            elif printed is not None:
                assert_lines_appear(block.text.splitlines(), printed)
