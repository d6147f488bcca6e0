"""The exception and the warning that besovnet addresses to its users.

A parameter has two spellings: `engine="dense"` in Python is `--engine dense` in a command. So a
message keeps each parameter that it mentions as data:

    InputError(f"{prior} has no spike. " + marked('Use {engine="dense"}.'))

The result is a string in Python's spelling that also holds its parts, from which the command line
writes its own. Join messages with `+`, since an f-string keeps only Python's spelling.
"""

import inspect
import warnings
from string import Formatter
from typing import LiteralString, NamedTuple, Self


class InputError(ValueError):
    """Data, a file or a setting cannot be used. The message names the cause and the remedy."""

    @property
    def parameters(self) -> list[str]:
        """The names of the parameters that the message mentions, in order."""
        return [part.name for part in Message(*self.args).parts if isinstance(part, Mention)]


class BesovWarning(UserWarning):
    """The work went ahead, but the result needs a second look."""


def warn(message: str | Warning) -> None:
    """Warn at the user's line that called besovnet. Text becomes a `BesovWarning`."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("besovnet."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, BesovWarning, stacklevel=level)


class Mention(NamedTuple):
    """A parameter that a message mentions."""

    name: str
    value: str  # empty if the message gives none
    in_python: str

    def __str__(self) -> str:
        return self.in_python


class Message(str):
    """A string that remembers which of its parts are mentions of parameters."""

    parts: tuple[str | Mention, ...]

    def __new__(cls, *pieces: str | Mention) -> Self:
        message = super().__new__(cls, "".join(map(str, pieces)))
        message.parts = tuple(part for each in pieces for part in getattr(each, "parts", [each]))
        return message

    def __add__(self, other: str) -> "Message":
        return Message(self, other)

    def __radd__(self, other: str) -> "Message":
        return Message(other, self)


def marked(sentence: LiteralString) -> Message:
    """A sentence with its parameters in braces, as in 'Give {entry=}, or use {engine="dense"}.'

    The sentence is always a literal, so that a user's own text is never taken for a parameter.
    """
    pieces: list[str | Mention] = []
    for text, field, _, _ in Formatter().parse(sentence):
        pieces.append(text)
        if field:
            name, _, value = field.partition("=")
            pieces.append(Mention(name, value.strip('"'), field))
    return Message(*pieces)


def parameter(name: str) -> Message:
    """A parameter that a sentence is about: `draws` in Python, and `--draws` in a command."""
    return Message(Mention(name, "", name))


def argument(name: str, value: object = "", *, in_python: str | None = None) -> Message:
    """What a user would type: `event=` or `family="beta"`, and `--event` or `--family beta`.

    Give `in_python` where Python does the same job in another way, such as with another estimator.
    """
    literal = f'"{value}"' if isinstance(value, str) and value else value
    return Message(Mention(name, str(value), in_python or f"{name}={literal}"))
