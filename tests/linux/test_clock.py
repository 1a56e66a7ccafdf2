"""The kernel log's clock against the monotonic one, across sleep."""

from hypothesis import example, given
from hypothesis import strategies as st

from flightrec.linux import clock

MILLISECOND = 10**6
PAUSES = st.lists(st.integers(1, 400), min_size=1, max_size=30)


@given(PAUSES, PAUSES, st.integers(2000, 10**8), st.integers(1, 60))
@example([1], [400] * 10, 2000, 1).via("the unread lines span more than the sleep")
def test_lines_either_side_of_a_sleep_keep_their_times(going_down, coming_up, slept, batch):
    now, offset, truth = 10**11, 777, {}
    samples = [[now - offset, offset]]
    for pauses, step in ((going_down, 0), (coming_up, slept * MILLISECOND)):
        offset -= step
        for pause in pauses:
            now += pause * MILLISECOND
            truth[now - offset] = now
    samples.append([now + MILLISECOND - offset, offset])

    stamps = list(truth)
    for start in range(0, len(stamps), batch):
        clock.place_sleep(samples, stamps[start : start + batch])

    assert {stamp: clock.to_monotonic(stamp, samples) for stamp in truth} == truth


def test_thinning_keeps_a_step_sharp():
    samples = [[n * 1000, 0 if n < 101 else -(10**9)] for n in range(513)]

    for _ in range(5):
        clock._thin(samples)

    assert len(samples) < 200
    assert [[100_000, 0], [101_000, -(10**9)]] in [samples[i : i + 2] for i in range(len(samples))]
