"""Running programs as a user would."""

import os
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
OPSMITH = (sys.executable, "-m", "opsmith")


def run(*command, status=0, cwd=None, **variables):
    """Fails, with the program's output, unless it exits with `status`; None stands for any but 0."""
    search_paths = {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PYTHONPATH": os.pathsep.join([str(CHECKOUT / "codegen"), str(CHECKOUT / "generated/python")]),
    }
    done = subprocess.run(
        command, cwd=cwd, env=os.environ | search_paths | variables, capture_output=True, text=True
    )
    assert done.returncode != 0 if status is None else done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done
