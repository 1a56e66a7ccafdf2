"""Applies the rules, to single values and to timelines."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from ..detect import subsystems as unrelated
from ..model import Entry
from ..model.system import System
from . import (
    addresses,
    commands,
    devices,
    encoded,
    hardware,
    names,
    network,
    outputs,
    places,
    secrets,
    subsystems,
    titles,
)
from .known import Known
from .payloads import Payloads, may_have_payload
from .placeholders import Placeholders
from .rulebook import Rulebook

# Each value that is looked for everywhere costs a little time on every line.
_MOST_LEARNT = 64
_HOME = re.compile(r"/home/(\w[\w.-]{2,31})/")
_NEW_HOST_NAME = re.compile(r"[Hh]ostname (?:set )?to <([\w.-]{1,255})>")
_FILE_SERVER = re.compile(r"(?:nfs: server |CIFS: .{0,32}(?://|\\\\))([a-zA-Z][\w.-]{2,254})")
# Ring messages and people's own marks are never left out.
_LOGS = ("kernel", "user", "journal")


def subsystem_of(entry: Entry) -> str | None:
    """Names the subsystem of a log line that has nothing to do with graphics."""
    return unrelated.of(entry.text) if entry.source in _LOGS else None


class Redactor:
    """Gives the same value the same placeholder throughout."""

    def __init__(self, systems: Iterable[System] = ()) -> None:
        self._known = Known()
        for system in systems:
            self._known.add_system(system)
        self._placeholders = Placeholders()
        self._make_rules()

    def __call__(self, text: str) -> str:
        return self._rules.apply(Payloads(self._placeholders)(text), self._placeholders)

    def learn(
        self, texts: Iterable[str], programs: Iterable[str] = (), models: Iterable[str] = ()
    ) -> None:
        """Finds values that one line labels, so as to hide them in others that do not.

        `programs` are command lines. `models` are monitors', which their USB hubs are named after.
        """
        found = Placeholders()
        scout = Rulebook([*secrets.RULES, *devices.RULES, *outputs.RULES, *hardware.RULES])
        payloads = Payloads(found)
        users: list[str] = []
        hosts: list[str] = []
        for text in texts:
            payloads(text)
            scout.apply(text, found)
            users += _HOME.findall(text)
            hosts += _NEW_HOST_NAME.findall(text) + _FILE_SERVER.findall(text)
        serials = [*sorted(payloads.serials), *found.values("serial")]
        # A device with a name of one word is named for what it is, and drivers use that word too.
        named = [name for name in found.values("device") if " " in name]
        known = self._known
        known.programs.update(programs)
        known.common_words.update(re.split(r"[\s,]+", " ".join(models).lower()))
        for values, learnt in (
            (known.users, users),
            (known.hosts, hosts),
            (known.serials, serials),
            (known.devices, named),
            (known.secrets, found.values("secret")),
        ):
            values.update(list(dict.fromkeys(learnt))[:_MOST_LEARNT])
        self._make_rules()

    def timeline(
        self, batches: Iterable[list[Entry]], left_out: Counter[str]
    ) -> Iterator[list[Entry]]:
        """Counts in `left_out` the lines that it drops, by subsystem."""
        # With drm.debug on, the kernel log has each line of the ring again.
        payloads: dict[str, Payloads] = defaultdict(lambda: Payloads(self._placeholders))
        rules = self._rules
        for batch in batches:
            # Most batches have nothing to hide, and one look at the whole shows that.
            details = {entry.detail for entry in batch if entry.detail}
            telling = rules.telling_words("\n".join([entry.text for entry in batch]))
            renamed = {name: rules.apply(name, self._placeholders) for name in sorted(details)}
            redacted = []
            for entry in batch:
                time, source, text, pid, detail = entry
                if subsystem := subsystem_of(entry):
                    left_out[subsystem] += 1
                    continue
                if source in ("gap", "fold"):
                    for followed in payloads.values():
                        followed.note_gap()
                elif may_have_payload(text):
                    text = payloads[source](text)
                if telling and not telling.isdisjoint(entry.text.lower().split()):
                    text = rules.apply(text, self._placeholders)
                if detail and pid is not None:
                    detail = renamed[detail]
                is_same = text is entry.text and detail is entry.detail
                redacted.append(entry if is_same else Entry(time, source, text, pid, detail))
            if redacted:
                yield redacted

    def tally(self) -> list[str]:
        """Says how many values of each kind have been hidden, in words."""
        return self._placeholders.tally()

    def _make_rules(self) -> None:
        # A rule that hides much comes before those that would take a part of it.
        forms = [
            *subsystems.RULES,
            *commands.RULES,
            *self._known.command_rules(),
            *titles.RULES,
            *devices.RULES,
            *places.RULES,
            *secrets.RULES,
            *self._known.first_rules(),
            *names.RULES,
            *titles.FILE_RULES,
            *hardware.RULES,
            *outputs.RULES,
            *network.RULES,
            *addresses.RULES,
        ]
        known_names = list(self._known.last_rules())
        plain = Rulebook([*forms, *known_names])
        decoding = encoded.rules(lambda text: plain.apply(text, Placeholders()) != text)
        self._rules = Rulebook([*forms, *decoding, *known_names])
