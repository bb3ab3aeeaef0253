"""URLs that take their secrets from the environment, and showing URLs without their secrets."""

import os
import re
from typing import Any
from urllib.parse import quote, unquote

_URL = re.compile(r"""://\S+?(?=['")\]},.:]*(\s|$))""")
_WORD = r"[^\W_]"
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_SECRET = re.compile(
    r"(?i)://[^:@]*:.+@|^https?://[^/:@]+@|[?&;=][^=&;]*(pass|pwd|secret|token|sig|key)[^=&;]*=[^&;]"
)


def is_url(text: str) -> bool:
    """A variable may stand for the whole of one."""
    return "://" in text or bool(_VARIABLE.match(text))


def expanded(url: str) -> str:
    """With each ${NAME} taken from the environment, and escaped in a login or a query.

    Raises KeyError for one that is not set.
    """

    def value(found: re.Match[str]) -> str:
        is_escaped = "@" in url[found.end() :] or "?" in url[: found.start()]
        return quote(os.environ[found[1]], safe="") if is_escaped else os.environ[found[1]]

    return _VARIABLE.sub(value, url)


def spells_a_secret(url: str) -> bool:
    """Whether a password or token is written out, and not left to a variable.

    >>> spells_a_secret("ftp://ann:pw@host"), spells_a_secret("ftp://ann:${PW}@host:21/?token=${TOKEN}")
    (True, False)
    >>> spells_a_secret("https://t0ken@host/a.csv"), spells_a_secret("mssql:///?odbc_connect=PWD%3Dsecret")
    (True, True)
    """
    return bool(_SECRET.search(unquote(_VARIABLE.sub("", url))))


def concealed(text: str, url: str) -> str:
    """A library's message about the expanded `url`, with neither its secrets nor its variables' values."""
    for name in _VARIABLE.findall(url):
        if value := os.environ[name]:
            text = re.sub(rf"(?<!{_WORD}){re.escape(value)}(?!{_WORD})", f"${{{name}}}", text)
    return without_secrets(text, expanded(url))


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
