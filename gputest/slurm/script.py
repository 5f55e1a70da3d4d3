"""The batch script, and the options that tie its tasks to their files."""

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

#: In a word, stands for the task's index. No argument or path can hold it.
INDEX = "\0"
#: The script's last line, which also shows that the whole log has arrived.
LAST_LINE = re.compile(r"^The task ended with status (\d+)( and left a record)?\.$", re.MULTILINE)
_EXPORT = re.compile(r"(?:^|\0)--export[=\0]([^\0]*)")
#: In characters. Linux limits a variable to 128 KiB.
_VARIABLE_LENGTH = 30_000

_TEMPLATE = """\
#!/bin/bash
set +xv
exec >>{log} 2>&1
gputest_state={state}
gputest_end() {{
  local status=$? record= file
  for file in "$gputest_state"/runs/*.json; do
    if [[ -e $file ]]; then record=' and left a record'; fi
  done
  printf '\\nThe task ended with status %d%s.\\n' "$status" "$record"
}}
trap gputest_end EXIT
# With a trap, the shell waits for gputest, which gets the signal too.
trap 'exit 143' TERM
set -e
{arguments}
cd -- {folder}
{setup}
{{ set +xv; }} 2>/dev/null
cd -- {folder}
unset GITHUB_ACTIONS GITHUB_STEP_SUMMARY FORCE_COLOR
export GPUTEST_STATE_DIR=$gputest_state
{command} "${{gputest_arguments[@]}}"
"""


@dataclass(frozen=True)
class Script:
    text: str
    #: What it needs in its environment.
    variables: dict[str, str]


def batch_script(command: Sequence[str], setup: Sequence[str], state: Path, log: Path) -> Script:
    """What follows `--` in the command may be private, so only the environment holds it.

    Slurm shows a job's script, and bash logs the line of a command that is killed.
    """
    public = command.index("--") + 1
    words = " ".join(map(_quoted, command[public:]))
    variables = {
        f"GPUTEST_TASK_ARGUMENTS_{at // _VARIABLE_LENGTH}": words[at : at + _VARIABLE_LENGTH]
        for at in range(0, len(words), _VARIABLE_LENGTH)
    }
    joined = "".join(f"${{{name}?did not reach this task}}" for name in variables)
    text = _TEMPLATE.format(
        log=_quoted(str(log)),
        arguments=f'eval "gputest_arguments=({joined})"\nunset {" ".join(variables)}',
        state=_quoted(str(state)),
        folder=_quoted(os.getcwd()),
        setup="\n".join(setup),
        command=" ".join(map(_quoted, command[:public])),
    )
    return Script(text, variables)


def export_option(options: Sequence[str], script: Script) -> str:
    """The user's choice of variables for the tasks, and the script's own."""
    given = _EXPORT.findall("\0".join(["--export=ALL", *options]))[-1]
    if not script.variables or "ALL" in given.upper().split(","):
        return f"--export={given}"
    theirs = [] if given.upper() in ("NONE", "NIL") else [given]
    return f"--export={','.join([*theirs, *script.variables])}"


def log_options(log: Path) -> list[str]:
    """So that Slurm's own words about a task's end are in its log too."""
    # A backslash turns off Slurm's patterns, and has no escape.
    pattern = os.devnull if "\\" in str(log) else str(log).replace("%", "%%").replace(INDEX, "%a")
    return [f"--output={pattern}", f"--error={pattern}", "--open-mode=append"]


def _quoted(word: str) -> str:
    return '"$SLURM_ARRAY_TASK_ID"'.join(map(_on_one_line, word.split(INDEX)))


def _on_one_line(text: str) -> str:
    """sbatch reads directives from a script's lines, and refuses carriage returns."""
    if text.isprintable():
        return shlex.quote(text)
    return "$'" + "".join(f"\\{byte:03o}" for byte in os.fsencode(text)) + "'"
