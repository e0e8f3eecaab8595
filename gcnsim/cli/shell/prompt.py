"""A prompt with gdb's habits: abbreviations, Enter to repeat, Ctrl-C, and scripts."""

import cmd
import inspect
import re
import sys
from collections.abc import Iterable, Mapping
from typing import ClassVar

from gcnsim.cli.output import BAD, say
from gcnsim.errors import Error
from gcnsim.suggestions import suggestion


def unabbreviated(word: str, names: Iterable[str], noun: str) -> str:
    matches = sorted(name for name in names if name.startswith(word))
    if word in matches or len(matches) == 1:
        return matches[0]
    if matches:
        raise Error(f"{word} could be any of {', '.join(matches)}")
    raise Error(f"there is no {noun} {word}; {suggestion(word, names) or 'help lists them'}")


class Prompt(cmd.Cmd):
    """A command loop. A command's docstring is its help: its syntax, and then what it does."""

    ALIASES: ClassVar[Mapping[str, str]] = {}
    REPEATED: ClassVar[frozenset[str]] = frozenset()  # the commands that Enter repeats

    def __init__(self) -> None:
        super().__init__()
        self.prompt = "(gcnsim) " if sys.stdin.isatty() else ""
        self.script_failed = False
        self.repeat_line = ""  # what Enter does
        names = (name.removeprefix("do_") for name in dir(self) if name.startswith("do_"))
        self._commands = {name.replace("_", "-"): getattr(self, f"do_{name}") for name in names}

    def run(self, script: Iterable[str], then_prompt: bool) -> None:
        """Run a script up to its first error, and then perhaps prompt for more commands."""
        try:
            for line in script:
                if self._execute(line):
                    return
        except Error as error:
            self._complain(error)
            self.script_failed = not then_prompt
        except KeyboardInterrupt:
            if not then_prompt:
                raise
        while then_prompt:
            try:
                self.cmdloop()
                return
            except KeyboardInterrupt:  # while a line is typed
                if not self.prompt:
                    raise
                say("")

    def onecmd(self, line: str) -> bool:
        if line == "EOF":  # `cmd` passes this at the end of the input
            if self.prompt:
                say("quit")
            return True
        try:
            return self._execute(line.strip() or (self.repeat_line if self.prompt else ""))
        except Error as error:
            self._complain(error)
            self.script_failed |= not self.prompt
        except KeyboardInterrupt:
            if not self.prompt:
                raise
        return False

    def completenames(self, text: str, *_: object) -> list[str]:
        return [name for name in self._commands if name.startswith(text)]

    def do_help(self, name: str) -> None:
        """help [COMMAND]
        List the commands, or explain one. Any may be cut short, and Enter repeats a step.
        """
        if name:
            say(inspect.getdoc(self._commands[self._named(name)]))
            return
        for command, method in self._commands.items():
            summary = " ".join(str(inspect.getdoc(method)).splitlines()[1:]).partition(". ")[0]
            aliases = [alias for alias, target in self.ALIASES.items() if target == command]
            say(f"{', '.join([command, *aliases]):<24} {summary.removesuffix('.')}")

    def do_quit(self, _: str) -> bool:
        """quit
        Leave the debugger.
        """
        return True

    def _execute(self, line: str) -> bool:
        """Run one line, and return whether to quit."""
        if not (match := re.fullmatch(r"\s*([^\s/#*$]+)(.*)", line.rstrip(), re.DOTALL)):
            if line.strip() and not line.lstrip().startswith("#"):
                raise Error(f"{line.strip()} is no command; print shows a value")
            return False
        self.repeat_line = ""
        name = self._named(match[1])
        self.repeat_line = line if name in self.REPEATED else ""
        return bool(self._commands[name](match[2].strip()))

    def _named(self, word: str) -> str:
        return self.ALIASES.get(word) or unabbreviated(word, self._commands, "command")

    def _complain(self, error: Error) -> None:
        sys.stdout.flush()
        say(f"error: {error}", colour=BAD, err=True)
