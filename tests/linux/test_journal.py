"""Records as journalctl gives them."""

from flightrec.linux import journal


def test_a_journal_line_is_timed_when_it_was_sent_and_may_be_any_bytes():
    record = {"__MONOTONIC_TIMESTAMP": "5000", "__REALTIME_TIMESTAMP": "90300", "_PID": "7"}
    record |= {"_SOURCE_REALTIME_TIMESTAMP": "90000", "MESSAGE": [[104, 105, 255], "again"]}

    assert list(journal.entries([record])) == [(4_700_000, "journal", "hi\\xff", 7, None)]
