"""Hides text in hex, in base64 or with escapes, if its decoded form has anything private."""

import base64
import re
from collections.abc import Callable
from urllib.parse import unquote

from .placeholders import Placeholders
from .rule import HEX, Match, Rule

# A colour code is no encoding.
_ESCAPE = rf"%{HEX}{{2}}|\\x(?!1b){HEX}{{2}}|\\[0-3][0-7]{{2}}|\\u{HEX}{{4}}|\\/"
# A URL within a URL is encoded twice.
_MOST_LAYERS = 3


def rules(is_private: Callable[[str], bool]) -> list[Rule]:
    def rule(clues: str, pattern: str, decode: Callable[[str], str]) -> Rule:
        def replace(match: Match, placeholders: Placeholders) -> str | None:
            try:
                plain = decode(match["it"])
            except ValueError:
                return None
            is_hidden = plain != match["it"] and is_private(plain)
            return placeholders("encoded", plain) if is_hidden else None

        return Rule(clues, pattern, replace)

    word = r"[^\s'\"<>=]"
    return [
        rule(r"% \\[x0-3u/]", rf"(?<!{word})(?={word}*?(?:{_ESCAPE}))(?P<it>{word}+)", _unescaped),
        rule(
            f"[2-7]{HEX}" * 4 + f"{HEX}{{2}}",
            rf"(?<![a-z0-9])(?:0x)?(?P<it>{HEX}{{10,}}+)",
            lambda digits: _text(bytes.fromhex(digits)),
        ),
        rule(
            r"=(?<=[a-z0-9]{6}=)=?(?![^\s'\",]) l2hvbwuv [g-wyz][0-9][a-z0-9]{9}",
            r"(?<![a-z0-9+/])(?P<it>[a-z0-9+/]{6,}+={0,2})",
            lambda digits: _text(base64.b64decode(f"{digits}==")),
        ),
    ]


def _text(data: bytes) -> str:
    """Decodes printable text or raises ValueError. NULs, which part a command, become spaces."""
    text = data.decode().replace("\0", " ").strip()
    if not text.isprintable():
        raise ValueError("not text")
    return text


def _unescaped(text: str) -> str:
    for _ in range(_MOST_LAYERS):
        text = re.sub(r"\\{1,2}x(?=[0-9a-fA-F]{2})", "%", text.replace("\\/", "/"))
        text = re.sub(r"\\{1,2}([0-3][0-7]{2})", lambda byte: f"%{int(byte[1], 8):02x}", text)
        text = re.sub(r"\\{1,2}u([0-9a-fA-F]{4})", lambda code: chr(int(code[1], 16)), text)
        text = unquote(text)
    return text
