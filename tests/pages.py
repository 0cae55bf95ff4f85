"""Runs a page's examples as they are written. As a script, it needs only the installed package."""

import contextlib
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path


def run_examples(page):
    """Blocks marked `python` or `console` run, in order. Those marked `py` or `sh` are sketches.

    A block marked `python NAME` is a file, which the later blocks may import.
    """
    blocks = re.findall(r"```(python|console) ?(\S*)\n(.*?)```", page.read_text(), re.S)
    namespace = {}
    for kind, name, code in blocks:
        if name:
            Path(name).write_text(code)
            sys.path.insert(0, str(Path.cwd()))
        elif kind == "python":
            exec(code, namespace)
        for program, *words in map(shlex.split, re.findall(r"^\$ (.*)", code, re.M)):
            subprocess.run([Path(sys.executable).with_name(program), *words], check=True)
    return len(blocks)


if __name__ == "__main__":
    page = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        assert run_examples(page)
