"""Set up .venv with nothing but Python 3.11 or later, and then run the demo or the checks.

python dev.py demo [arguments for `latchhmm demo`]
python dev.py test [arguments for pytest]
"""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PROGRAMS = VENV / ("Scripts" if os.name == "nt" else "bin")
CHECKS = [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"]]


def run(program, *arguments):
    """The exit status of one of the environment's programs."""
    print("$", program, *arguments, file=sys.stderr, flush=True)
    return subprocess.call([PROGRAMS / program, *arguments], cwd=ROOT)


def set_up(group=None):
    """Install the package and a group of its tools, unless this pyproject.toml already has."""
    import tomllib  # Here, so that an older Python lives to say that it is too old.

    project = (ROOT / "pyproject.toml").read_text(encoding="utf-8")
    stamp = VENV / f"installed-{group or 'package'}.toml"
    if stamp.exists() and stamp.read_text(encoding="utf-8") == project:
        return
    print(f"Installing into {VENV}, which takes a few minutes.", file=sys.stderr, flush=True)
    if not any(PROGRAMS.glob("pip*")) and subprocess.call([sys.executable, "-m", "venv", VENV]):
        sys.exit("Could not make a virtual environment. On Debian, install python3-venv.")
    tools = tomllib.loads(project)["dependency-groups"][group] if group else []
    quietly = "--quiet", "--disable-pip-version-check"
    if run("python", "-m", "pip", "install", *quietly, "--editable", ".", *tools):
        sys.exit("The installation failed. Run the same command to try again.")
    stamp.write_text(project, encoding="utf-8")


def demo(arguments):
    set_up()
    return run("latchhmm", "demo", *arguments)


def test(arguments):
    """Runs every check even if one fails, so that one run shows all that is wrong."""
    set_up("test")
    failed = [" ".join(check) for check in CHECKS if run(*check)]
    if failed:
        print("FAILED:", ", ".join(failed), file=sys.stderr, flush=True)
    return run("pytest", *arguments) or int(bool(failed))


def main(command=None, *arguments):
    if sys.version_info < (3, 11):  # noqa: UP036
        return f"latchhmm needs Python 3.11 or later, and this is {sys.version.split()[0]}."
    commands = {"demo": demo, "test": test}
    if command not in commands:
        print(__doc__, file=sys.stderr)
        return 0 if command in ("-h", "--help") else 2
    return commands[command](arguments)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
