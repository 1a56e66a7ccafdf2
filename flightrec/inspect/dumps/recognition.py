"""Finds the dumps in a file, which may have been pasted, quoted or saved on Windows."""

import re
from collections.abc import Callable, Iterator
from itertools import islice, pairwise
from typing import NamedTuple

from ... import drivers
from ...errors import FlightrecError

MOST_DUMPS = 64

_MARGIN = rb"[> \t]{0,40}"
# Markup around a paste, which may share the dump's first line or its last.
_CLOSERS = {
    b"```": b"```",
    b"`": b"`",
    b"[code]": b"[/code]",
    b"[CODE]": b"[/CODE]",
    b"<pre><code>": b"</code></pre>",
    b"<pre>": b"</pre>",
    b"<code>": b"</code>",
}
_OPENER = re.compile(rb"(%b)(?:\w{0,12}[ \t]*\n[> \t]*)?\Z" % b"|".join(map(re.escape, _CLOSERS)))
_BEFORE = rb"(?:(?![> \t]).{0,200}[`\]>])?"
_REACH = 2048
_STRIDE = 1 << 14
_MOST_CANDIDATES = 2000
_PADDING = re.compile(rb"\n\0+")
_COLOUR = re.compile(rb"\x1b\[[0-9;:?]{0,40}[A-Za-z]")


class Part(NamedTuple):
    # None for what is no dump.
    driver: str | None
    line: int
    text: bytes


class _Opening(NamedTuple):
    driver: str
    margin: bytes
    closer: bytes | None
    # After the margin and the markup.
    start: int


def cleaned(data: bytes) -> bytes:
    """Undoes what pasting added. Each step first looks for one byte, which is far quicker."""
    data = data.removeprefix(b"\xef\xbb\xbf")
    data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data
    data = data.replace("\N{NO-BREAK SPACE}".encode(), b" ") if b"\xa0" in data else data
    # amdgpu pads its dump with zeros, which would hide the first line of the next.
    data = _PADDING.sub(b"\n", data) if b"\0" in data else data
    return _COLOUR.sub(b"", data) if b"\x1b" in data else data


def has_dump(head: bytes) -> bool:
    return bool(_openings(cleaned(head)))


def parts_of(text: bytes, name: str, start_of_log: Callable[[bytes], int] = len) -> Iterator[Part]:
    """Splits a text that has been cleaned into its dumps, and what stands before and after each."""
    openings = _openings(text)
    if len(openings) > MOST_DUMPS:
        raise FlightrecError(f"{name} has more than {MOST_DUMPS} dumps", "Split it.")
    bounds = [*sorted(openings), len(text)]
    yield Part(None, 1, text[: bounds[0]])
    for line_start, end in pairwise(bounds):
        driver, margin, closer, start = openings[line_start]
        dump = text[start:end]
        length = start_of_log(dump)
        dump, log = dump[:length], dump[length:]
        if margin:
            dump = dump.replace(b"\n" + margin.rstrip() + b"\n", b"\n\n")
            dump = dump.replace(b"\n" + margin, b"\n")
        if b" \n" in dump[:_REACH] or b"\t\n" in dump[:_REACH]:
            dump = b"\n".join(map(bytes.rstrip, dump.split(b"\n")))
        if closer:
            # Only the last, because ascii85 has these characters too.
            dump = b"\n".join(dump.rsplit(closer + b"\n", 1))
        yield Part(driver, text.count(b"\n", 0, start) + 1, dump)
        if log:
            yield Part(None, text.count(b"\n", 0, start + length) + 1, log)


def _openings(text: bytes) -> dict[int, _Opening]:
    """Finds the dumps' first lines, by where each line begins."""
    found = {}
    known = drivers.known().items()
    # A search for the words is far quicker than one for the lines.
    for driver, words, lines in ((name, *o) for name, d in known for o in d.dump_openings.items()):
        pattern = re.compile(b"^(%b)(%b)(%b)" % (_MARGIN, _BEFORE, lines), re.MULTILINE)
        for at in islice(_places(text, words), _MOST_CANDIDATES):
            for match in pattern.finditer(text, max(at - _REACH, 0), at + _REACH):
                if match.start() <= at < match.end() and (opening := _opening(driver, match)):
                    found[match.start()] = opening
    return found


def _opening(driver: str, match: re.Match[bytes]) -> _Opening | None:
    text, start = match.string, match.start(3)
    opener = _OPENER.search(text, max(start - 80, 0), start)
    closer = _CLOSERS[opener[1]] if opener else None
    # Markup that closes on the same line is prose that quotes the line.
    if match[2] and (not closer or closer in text[start : start + _REACH].partition(b"\n")[0]):
        return None
    return _Opening(driver, match[1], closer, start)


def _places(text: bytes, words: bytes) -> Iterator[int]:
    for start in range(0, len(text), _STRIDE):
        at, end = start - 1, start + _STRIDE + len(words) - 1
        # All the words have a space, and the ascii85 that is most of a dump has none.
        if text.find(b" ", start, end) >= 0:
            # find() stops at each byte that is like the last one wanted, and spaces are common.
            while (at := text.find(words.rstrip(), at + 1, end)) >= 0:
                if at < start + _STRIDE and text.startswith(words, at):
                    yield at
