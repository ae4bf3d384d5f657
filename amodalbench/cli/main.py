"""Dispatch to one module per command, imported on demand so that `evaluate` never waits for torch."""

import argparse
import atexit
import errno
import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from amodalbench.catalog import clear_caches
from amodalbench.errors import BadInput, RunFailed

# Each command's module has `configure(parser)` and `run(args)`, which may return an exit status.
COMMANDS = {
    "evaluate": "score a predictions file",
    "compare": "the paired difference of two predictions files",
    "run": "train one method, predict and score",
    "reproduce": "run a table here, and compare it with the shipped one",
    "table": "print a table from its records",
    "check": "the regression gate",
    "claims": "test the papers' claims against the records",
    "publish": "copy current records into results/ and render their tables",
    "report": "write one HTML page of tables, charts and examples",
    "predict": "draft amodal labels for your photos or video",
    "list": "show methods, datasets, tables and protocols",
    "data": "download, check, show, generate or make datasets",
    "new-method": "write a plugin project",
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser("amodalbench", description="A benchmark for amodal segmentation.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if words[:1] == [name]:
            module = import_module(f"amodalbench.cli.{name.replace('-', '_')}")
            module.configure(command)
            command.set_defaults(run=module.run)
    args = parser.parse_args(words)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # tables get redirected to files
    if argv is None and words[0] == "evaluate":
        # The process ends with the command, and the system frees all that was read far sooner than Python.
        args.itself = args  # only the garbage collector frees a cycle
        atexit.register(gc.freeze)
    clear_caches()
    try:
        return args.run(args) or 0
    except BadInput as error:
        return _fail(str(error), 2)
    except RunFailed as error:
        return _fail(str(error), 1)
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        wrong_path = error.errno in (errno.ENOENT, errno.EISDIR, errno.ENOTDIR, errno.EACCES)
        return _fail(str(error), 2 if wrong_path else 1)
    except KeyboardInterrupt:
        return _fail("interrupted; the same command resumes", 130)


def _fail(message: str, status: int) -> int:
    print(f"amodalbench: {message}", file=sys.stderr)
    return status
