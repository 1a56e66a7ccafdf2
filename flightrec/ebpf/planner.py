"""Builds the state machine that the BPF program parses a format with, to store its arguments.

For each character the program looks up one step and applies it without a branch:

    width = width * step.scale + step.add
    count += step.starts_argument
    if step.plans_argument: kinds[count], widths[count] = step.kind, width

A `%p` is planned as a plain pointer, and planned again as its suffix unfolds.
"""

from string import digits

from .layout import PARSER_STATES, WIDTH_FROM_ARGUMENT, Kind, Step

# A suffix's kind, and the size of what it points to (None: the field width says).
POINTER_SUFFIXES: dict[str, tuple[Kind, int | None]] = {
    "s": (Kind.SYMBOL, None),
    "S": (Kind.SYMBOL_OFFSET, None),
    "V": (Kind.NESTED, None),
    "OF": (Kind.NODE, None),
    "h": (Kind.BYTES, None),
    "E": (Kind.BYTES, None),
    "b": (Kind.BITMAP, None),
    "4c": (Kind.BYTES, 4),
    "Gg": (Kind.BYTES, 4),
    "a": (Kind.BYTES, 8),
    "tT": (Kind.BYTES, 8),
    "tS": (Kind.BYTES, 16),
    "U": (Kind.BYTES, 16),
    "r": (Kind.BYTES, 32),
    "ra": (Kind.BYTES, 16),
    "R": (Kind.BYTES, 32),
}

_PREFIXES = sorted({"p" + suffix[:-1] for suffix in POINTER_SUFFIXES})
STATES = ("text", "width", "precision", "long", "stopped", *_PREFIXES)


def _go(state: str, *, scale: int = 1, add: int = 0) -> Step:
    return Step(next=STATES.index(state), scale=scale, add=add)


def _plan(step: Step, kind: Kind, *, new: bool = True) -> Step:
    step.starts_argument, step.plans_argument, step.kind = new, True, kind
    return step


def _in_text(character: str) -> Step:
    return _go("width", scale=0) if character == "%" else _go("text")


def _in_conversion(state: str, character: str) -> Step:
    if character == "*":
        marks_width = _go(state, scale=0, add=WIDTH_FROM_ARGUMENT)
        return _plan(marks_width if state == "width" else _go(state), Kind.INT)
    if character in digits and state == "width":
        return _go(state, scale=10, add=int(character))
    if character in digits + "-+ #hH":
        return _go(state)
    if character in "diouxX":
        return _plan(_go("text"), Kind.LONG if state == "long" else Kind.INT)
    if character in "lLzt":
        return _go("long")
    if character in "csp":
        kind = {"c": Kind.INT, "s": Kind.STRING, "p": Kind.POINTER}[character]
        return _plan(_go("p" if character == "p" else "text"), kind)
    # The kernel prints nothing past a conversion that it does not know.
    return _go({".": "precision", "%": "text"}.get(character, "stopped"))


def _in_pointer(state: str, character: str) -> Step:
    if not character.isalnum():
        return _in_text(character)
    longer = state + character
    following = longer if longer in STATES else "text"
    if longer[1:] not in POINTER_SUFFIXES:
        return _go(following)
    kind, size = POINTER_SUFFIXES[longer[1:]]
    return _plan(_go(following, scale=0, add=size) if size else _go(following), kind, new=False)


def _step(state: str, character: str) -> Step:
    if state == "text":
        return _in_text(character)
    if state == "stopped":
        return _go(state)
    return (_in_pointer if state in _PREFIXES else _in_conversion)(state, character)


def steps() -> list[Step]:
    """Returns the table of steps, indexed by state * 128 + character."""
    assert len(STATES) <= PARSER_STATES
    return [_step(state, chr(code)) for state in STATES for code in range(128)]
