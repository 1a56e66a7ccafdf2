/* Implements flightrec_intel.h, through which a program marks calls of its own. */
#include "wrappers.h"

#include <flightrec_intel.h>

static PER_THREAD uint64_t markers_too_deep;

static void begin_marker(const char *name, const char *details)
{
	flush_gl();
	if (!enter())
		return;
	if (!push_marker(name, details)) {
		markers_too_deep++;
		NOTE_ONCE("Markers that are nested more than %d deep are left out.", MAX_MARKERS);
	}
	leave();
}

static void end_marker(void)
{
	if (markers_too_deep) {
		markers_too_deep--;
		return;
	}
	if (!is_in_marker())
		return;
	flush_gl();
	if (enter()) {
		pop_call();
		leave();
	}
}

EXPORTED const struct flightrec_intel flightrec_intel_interface = {
	.version = FLIGHTREC_INTEL_VERSION,
	.begin_call = begin_marker,
	.end_call = end_marker,
	.end_frame = end_frame,
};
