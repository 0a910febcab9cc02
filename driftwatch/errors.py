"""The errors that driftwatch raises on purpose. Each message names the cause and what to do next."""

import re

_FLAG = re.compile(r"(?<!\S)--([a-z]+(?:-[a-z]+)*)")


class DriftwatchError(Exception):
    """The base of every error that is the input's or the environment's fault, not a bug.

    Messages spell options as the command line does. They also quote users' own text, so they are never rewritten: the
    Python spelling goes in a note, which a traceback shows and `str` does not.
    """

    def __init__(self, *args: object) -> None:
        super().__init__(*args)
        if names := dict.fromkeys(_FLAG.findall(str(self))):
            spellings = ", ".join(f"--{name} as {name.replace('-', '_')}" for name in names)
            self.add_note(f"In Python, write {spellings}.")


class OptionError(DriftwatchError, ValueError):
    """An option or argument has a value that cannot be used."""


class DataError(DriftwatchError, ValueError):
    """The data is missing, corrupt, ambiguous or past a limit."""


class StorageError(DriftwatchError):
    """A reference file, a state folder or an output file cannot be read or written."""
