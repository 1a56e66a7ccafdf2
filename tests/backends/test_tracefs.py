"""What tracefs prints, in the forms that a stock guest lacks."""

from flightrec.backends.tracefs import forms
from flightrec.backends.tracefs.recording import TracefsRecording
from flightrec.mask import parse_mask


def test_event_classes_follow_their_names():
    classes = forms.class_names(
        'print fmt: "%s %s", __print_symbolic(REC->event_class, { 1, "DRM_TRACE_VBLANK" }, '
        '{ (1UL << (4)), "DRM_TRACE_ATOMIC" }, { 0x100, "DRM_TRACE_PLANE" }), '
        '__print_flags(REC->other, "|", { 2, "OTHER" })'
    )

    masks = [forms.class_mask(parse_mask(name), classes) for name in ("vbl", "default", "dp")]

    assert masks == [0x1, 0x110, 0]


def test_trace_text_is_read_whatever_tasks_are_called():
    text = (
        b"# tracer: nop\n"
        b"          weston-40      [000] ..... 10.000001: drm_trace_printf: [drm:a] two\nlines\n"
        b"##### CPU 1 buffer started ####\n"
        b" -1 [0] 1.0: x\ny-41      (     41) [001] d.h1. 10.000002: event: caf\xe9\n"
        b"CPU:0 [LOST 3 EVENTS]\n"
        b"          <idle>-0       [000] 123456.000003: event: too late\n"
    )
    index = {"id": 1, "at": 0, "bytes": len(text), "clock": [[0, 5]], "until": 11 * 10**9}
    index |= {"format": "tracefs-1", "complete_since": None, "cut_short": False}

    recording = TracefsRecording(memoryview(text), index, [])
    later = TracefsRecording(memoryview(text), index, [index | {"until": 10_000_001_000}])

    assert [entry[:4] for entry in recording.entries()] == [
        (10_000_001_005, "ring", "[drm:a] two\nlines", 40),
        (10_000_002_005, "ring", "event: caf\\xe9", 41),
    ]
    assert recording.torn == 1
    assert [entry.pid for entry in later.entries()] == [41]
