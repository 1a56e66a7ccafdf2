"""The daemon's notes stay within their limits."""

from flightrec.daemon.runtime_state import MOST_CHARACTERS, MOST_NOTES, RuntimeState
from flightrec.model import Entry


def test_a_flood_of_marks_pushes_out_only_its_own():
    state = RuntimeState()
    state.add(Entry(0, "mark", "precious"), author=1000)

    for n in range(MOST_NOTES + 10):
        state.add(Entry(n, "mark", "noise"), author=1001)

    assert (len(state.notes), state.notes_dropped) == (MOST_NOTES, 11)
    assert state.notes[0].text == "precious"


def test_long_marks_are_bounded_by_their_size():
    state = RuntimeState()
    for n in range(400):
        state.add(Entry(n, "mark", "precious"), author=1000)

    for n in range(300):
        state.add(Entry(n, "mark", "x" * 1024), author=1001)

    kept = [note.text for note in state.notes]
    assert MOST_CHARACTERS - 1024 < len("".join(kept)) <= MOST_CHARACTERS
    assert kept.count("precious") == 400
