"""Reads a Dockerfile into its stages, and writes its values as a shell would need them."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from provisioner._base.errors import InputError

_FROM = re.compile(r"(\S+)(?:\s+AS\s+(\S+))?", re.IGNORECASE)
_WORD = re.compile(r"""(?:\\.|"(?:\\.|[^"\\])*"|'[^']*'|[^\s"'\\])+""")
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?:(:?[-+])((?:\$\{\w+\}|[^{}\"'\\])*))?\})", re.ASCII)
_ESCAPE_DIRECTIVE = re.compile(r"\A(#.*=.*\n)*#\s*escape\s*=\s*`", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class Instruction:
    """One instruction, on one line, with the comments that stand before it."""

    keyword: str
    text: str
    line: int
    comments: tuple[str, ...]

    def unsupported(self, problem: str) -> InputError:
        """Return the error for an instruction that cannot be translated."""
        return InputError(
            f"line {self.line} of the Dockerfile (`{self.keyword} {self.text[:100]}`) cannot be exported: {problem}",
            hint="Change your template, or run `provisioner build` and convert that image.",
        )

    def words(self) -> list[str]:
        """Split the text at spaces that are not quoted. The words keep their quotes."""
        if _WORD.sub("", self.text).strip():
            raise self.unsupported("a quote is not closed")
        return _WORD.findall(self.text)

    def pairs(self) -> list[tuple[str, str]]:
        """Return the names and values of ENV or LABEL, in either of their forms."""
        first, *rest = self.text.split(maxsplit=1)
        if "=" not in first and rest:
            return [(first, rest[0])]
        parts = [word.partition("=") for word in self.words()]
        if not all(name and equals for name, equals, _ in parts):
            raise self.unsupported("each word must be NAME=VALUE")
        return [(name, value) for name, _, value in parts]

    def as_list(self) -> list[str] | None:
        """Return the words of the JSON form, or None for the shell form."""
        with suppress(ValueError):
            words = json.loads(self.text)
            if isinstance(words, list) and all(isinstance(word, str) for word in words):
                return words
        return None


@dataclass(frozen=True, kw_only=True)
class Stage:
    """A FROM line and the instructions that follow it."""

    name: str  # its number, if it has no name
    parent: str  # an earlier stage or an image, as written
    start: Instruction
    instructions: list[Instruction] = field(default_factory=list)


def read_stages(dockerfile: str) -> tuple[list[Instruction], list[Stage]]:
    """Return the ARG lines before the first stage, and the stages."""
    if _ESCAPE_DIRECTIVE.match(dockerfile):
        raise InputError("a Dockerfile with the `escape` directive cannot be exported")
    arguments: list[Instruction] = []
    stages: list[Stage] = []
    for instruction in _instructions(dockerfile):
        if instruction.keyword == "FROM":
            match = _FROM.fullmatch(instruction.text)
            if not match:
                raise instruction.unsupported("only `FROM IMAGE` and `FROM IMAGE AS NAME` are understood")
            stages.append(Stage(name=(match[2] or str(len(stages))).lower(), parent=match[1], start=instruction))
        elif stages:
            stages[-1].instructions.append(instruction)
        elif instruction.keyword == "ARG":
            arguments.append(instruction)
        else:
            raise instruction.unsupported("only ARG can come before FROM")
    if not stages:
        raise InputError("the Dockerfile has no FROM line")
    return arguments, stages


def _instructions(dockerfile: str) -> Iterator[Instruction]:
    comments: list[str] = []
    text, start = "", 0
    for number, line in enumerate(dockerfile.split("\n"), start=1):
        if line.lstrip().startswith("#"):
            comments.append(line.strip().removeprefix("#").strip())
        elif line.strip():
            start = start or number
            text += line.rstrip().removesuffix("\\")
            if not line.rstrip().endswith("\\"):
                keyword, *rest = text.split(maxsplit=1)
                if not rest:
                    raise InputError(f"line {start} of the Dockerfile: `{keyword[:100]}` needs an argument")
                yield Instruction(keyword=keyword.upper(), text=rest[0], line=start, comments=tuple(comments))
                comments, text, start = [], "", 0
    if text:
        raise InputError(f"line {start} of the Dockerfile ends with a backslash, and no line follows")


def shell_text(word: str, arguments: Mapping[str, str], instruction: Instruction) -> str:
    """Rewrite a Dockerfile's word so that it means the same between a shell's double quotes.

    Docker runs no command in a value, so only variables stay active. `arguments` are filled in; they are such texts.
    """
    pieces, quote, position = [], "", 0
    while position < len(word):
        character, following = word[position], word[position + 1 : position + 2]
        position += 1
        if character in "\"'" and quote in ("", character):
            quote = "" if quote else character
        elif quote == "'":
            pieces.append(_escaped(character))
        elif character == "\\" and (not quote or following in '"$\\'):
            pieces.append(_escaped(following))
            position += 1
        elif variable := _VARIABLE.match(word, position - 1):
            pieces.append(_expansion(variable, arguments, instruction))
            position = variable.end()
        elif character + following == "${":
            raise instruction.unsupported("only ${NAME}, ${NAME:-WORD} and ${NAME:+WORD} are understood")
        else:
            pieces.append(_escaped(character))
    return "".join(pieces)


def _expansion(variable: re.Match[str], arguments: Mapping[str, str], instruction: Instruction) -> str:
    name, operator = variable[1] or variable[2], variable[3] or ""
    other = shell_text(variable[4] or "", arguments, instruction)
    if name not in arguments:
        return f"${{{name}{operator}{other}}}"
    value = arguments[name]
    is_set = bool(value) or not operator.startswith(":")
    if operator.endswith("+"):
        return other if is_set else ""
    return value if is_set else other


def _escaped(character: str) -> str:
    return f"\\{character}" if character and character in '"$`\\' else character
