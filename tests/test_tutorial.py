"""The tutorial's commands work, and print what it shows, whatever the exact figures."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

from latchhmm.cli.main import main

DOCS = Path(__file__).parents[1] / "docs"


def blurred(text):
    return re.sub(r"\d[\d,.]*", "0", text)


def redirected(arguments, sign):
    """The file after the sign, if any. Both are taken off the arguments."""
    if arguments[-2:-1] != [sign]:
        return None
    path = arguments[-1]
    del arguments[-2:]
    return path


def run(command, capsys):
    program, *arguments = shlex.split(command)
    target, source = redirected(arguments, ">"), redirected(arguments, "<")
    if program != "latchhmm":
        printed = subprocess.check_output([program, *arguments], text=True)
    elif source:
        with open(source) as stream:
            command = [sys.executable, "-m", program, *arguments]
            printed = subprocess.check_output(command, stdin=stream, text=True)
    else:
        assert main(arguments) == 0
        printed = capsys.readouterr().out
    if target:
        Path(target).write_text(printed, "utf-8")
    return printed


def test_tutorial(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    page = (DOCS / "tutorial.md").read_text("utf-8")
    steps = re.findall(r"^\$ (.*)\n((?:(?!\$ |```).*\n)*)", page, re.M)
    assert len(steps) >= 9
    for command, shown in steps:
        printed = blurred(run(command, capsys))
        for line in shown.splitlines():
            assert blurred(line.removesuffix("...")) in printed, command
    dropped = set(Path("all.rules").read_text().splitlines())
    assert len(dropped - set(Path("mine.rules").read_text().splitlines())) == 1
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], {})
    assert "after the latest `Change address`" in capsys.readouterr().out
    drawn, published = (
        re.findall(r">([^<]+)</text>", blurred(path.read_text("utf-8")))
        for path in (Path("bank.svg"), DOCS / "images/demo.svg")
    )
    assert sorted(drawn) == sorted(published)
    assert "On 600 held-out cases" in Path("bank.html").read_text("utf-8")
