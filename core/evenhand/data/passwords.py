"""Passwords in database addresses. One may hold any character, and a user's name an @."""

import re
from urllib.parse import unquote

_AFTER_USER = re.compile(r"(://[^:/]*):(.*)@")
_OPEN_PASSWORD = re.compile(r"://[^:/]*:(?![0-9]+(/|$))[^@]*$")  # After the colon, no port and no @ yet.
_KEYWORD = r"\w*(?:password|pwd|secret|token)="
# In a URL's query, and in a connection string.
_AS_KEYWORD = re.compile(rf"(?i)(?<=[?&]){_KEYWORD}('[^']*'|[^&]*)&?|(?<![^; ]){_KEYWORD}('[^']*'|[^; ]*)[; ]?")


def without_password(location: str) -> str:
    """For messages, reports and jobs."""
    address, query = _split(location)
    joined = _AFTER_USER.sub(r"\1@", address) + query
    cleared = _AS_KEYWORD.sub("", joined)
    return cleared if cleared == joined else cleared.rstrip("?&; ")


def secrets_of(location: str) -> list[str]:
    """What to strike from a driver's message, the longest first.

    A password with an unescaped @ or / is cut in pieces, which the driver then quotes as a host or a port.
    """
    passwords = [password for _, password in _AFTER_USER.findall(_split(location)[0])]
    passwords += map("".join, _AS_KEYWORD.findall(location))
    pieces = {piece for text in passwords for piece in (text, unquote(text), *re.split(r"[@/:?]", text)) if piece}
    return sorted(pieces, key=len, reverse=True)


def _split(location: str) -> tuple[str, str]:
    """The address and its query. What looks like a query within a password is none."""
    marks = (mark.start() for mark in re.finditer(r"\?[\w.]+=", location))
    end = next((mark for mark in marks if not _OPEN_PASSWORD.search(location[:mark])), len(location))
    return location[:end], location[end:]
