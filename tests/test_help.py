"""Asking for help never waits for torch."""

import subprocess
import sys

SCRIPT = """
import contextlib, io, sys
from amodalbench.cli.main import COMMANDS, main

for name in COMMANDS:
    with contextlib.redirect_stdout(io.StringIO()) as shown, contextlib.suppress(SystemExit):
        main([name, "--help"])
    assert f"usage: amodalbench {name}" in shown.getvalue()
    assert "torch" not in sys.modules, f"`amodalbench {name} --help` imports torch"
"""


def test_no_commands_help_imports_torch():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
