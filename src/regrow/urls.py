"""Showing URLs without the logins and tokens that they may hold."""

import re
from typing import Any
from urllib.parse import quote, unquote

_URL = re.compile(r"""://\S+?(?=['")\]},.:]*(\s|$))""")
_WORD = r"[^\W_]"


def shown(url: str) -> str:
    """A URL without its login, query and fragment. A password may hold any character, even unescaped.

    >>> shown("ftp://ann:a/b @c@host/models"), shown("az://box/models?sig=abc"), shown("/mnt/a@b?")
    ('ftp://***@host/models', 'az://box/models', '/mnt/a@b?')
    """
    scheme, mark, rest = url.partition("://")
    login, at, place = rest.rpartition("@")
    if re.search("[?#]", login):  # either a password has the ?, or a token has the @
        return f"{scheme}://***"
    return scheme + mark + "***@" * bool(at) + re.split("[?#]", place)[0]


def has_secret(value: object) -> bool:
    """Whether a setting's value is, or holds, a URL that must not be recorded."""
    return masked(value) != value


def masked(value: Any) -> Any:
    """A value of JSON's kinds, with each URL in it as it may be shown."""
    if isinstance(value, dict):
        return {name: masked(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(masked, value))
    return shown(value) if isinstance(value, str) else value


def without_secrets(text: str, url: str = "") -> str:
    """A message with its URLs as they may be shown. Libraries also quote pieces of a `url` they were given.

    >>> without_secrets("No port 'pa' in 'ftp://ann:pa/ss@host'.", "ftp://ann:pa/ss@host")
    "No port '***' in 'ftp://***@host'."
    """
    hidden = _words(url) - _words(shown(url))
    text = _URL.sub(lambda found: shown(found[0]), text)
    return re.sub(f"{_WORD}+", lambda found: "***" if found[0].lower() in hidden else found[0], text)


def _words(url: str) -> set[str]:
    spellings = f"{url} {unquote(url)} {quote(url)} {quote(url, ':/@?=&')} {url!r}"
    return set(re.findall(f"{_WORD}+", spellings.lower()))
