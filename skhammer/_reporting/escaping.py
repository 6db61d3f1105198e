"""Keep users' text as text in each output format."""

import re

from .._certificates.report import one_line

_LATEX = {
    **{char: f"\\{char}" for char in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    # At the start of a row, these would be read as arguments of the line break before it.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}


def latex(text: str) -> str:
    escaped = "".join(_LATEX.get(char, char) for char in one_line(text))
    return re.sub(r"-(?=-)", "-{}", escaped)


def markdown(text: str) -> str:
    escaped = re.sub(r"[\\`*_\[\]|$~]", r"\\\g<0>", one_line(text))
    return "".join(_ENTITIES.get(char, char) for char in escaped)


def spreadsheet(text: str) -> str:
    """Put an apostrophe before anything that a spreadsheet would run as a formula."""
    return f"'{text}" if re.match(r"[\t\r]|\s*[=+\-@]", text) else text


def matplotlib(text: str) -> str:
    return one_line(text).replace("$", r"\$")
