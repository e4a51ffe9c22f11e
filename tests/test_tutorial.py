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


def run(command, capsys):
    command, _, target = command.partition(" > ")
    command, _, source = command.partition(" < ")
    program, *arguments = shlex.split(command)
    if program == "head":
        return "\n".join(Path(arguments[-1]).read_text().splitlines()[: int(arguments[-2])])
    if source:
        with open(source) as stream:
            command = [sys.executable, "-m", program, *arguments]
            return subprocess.check_output(command, stdin=stream, text=True)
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
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], {})
    assert "after the latest `Change address`" in capsys.readouterr().out
    drawn, published = (
        re.findall(r">([^<]+)</text>", blurred(path.read_text("utf-8")))
        for path in (Path("bank.svg"), DOCS / "images/demo.svg")
    )
    assert sorted(drawn) == sorted(published)
    assert "On 600 held-out cases" in Path("bank.html").read_text("utf-8")
