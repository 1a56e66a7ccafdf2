/* Each thread's open calls, and the interface of flightrec_intel.h. */
#include "preload.h"

#include <flightrec_intel.h>

#define MAX_TEXT (64 * KIB)
#define MAX_MARKERS 64

struct call {
	uint64_t number;
	char *name, *details; /* A marker's, kept for a child. NULL in a GL call. */
};

/* GL calls do not nest, so there is always room for one. */
static PER_THREAD struct call calls[MAX_MARKERS + 1];
static PER_THREAD unsigned int depth;
static PER_THREAD uint64_t markers_too_deep;

uint64_t open_call(unsigned int level)
{
	return level < depth ? calls[level].number : 0;
}

static uint64_t announce(const char *name, const char *details)
{
	uint64_t number = ++last.call;

	begin_block("CALL");
	put64(number);
	put32(strlen(name));
	put(name, strlen(name));
	put(details, strlen(details));
	end_block();
	scan_begin_call(number);
	return number;
}

void announce_inherited_calls(void)
{
	for (struct call *call = calls; call < calls + depth; call++)
		call->number = call->name ? announce(call->name, call->details) : announce("", "");
}

/* Returns whether it was a marker. */
static bool close_innermost(void)
{
	struct call *call = &calls[--depth];
	bool is_marker = call->name;

	scan_end_call(call->number);
	begin_block("DONE");
	put64(call->number);
	end_block();
	free(call->name);
	free(call->details);
	return is_marker;
}

void begin_gl_call(const char *name, const char *details)
{
	flush_gl();
	if (!enter())
		return;
	if (depth < COUNT(calls))
		calls[depth++] = (struct call){ .number = announce(name, details) };
	leave();
}

void end_gl_call(void)
{
	flush_gl();
	if (!enter())
		return;
	/* A debug callback may have left markers open inside it. */
	while (depth && close_innermost())
		;
	leave();
}

static char *copy_text(const char *text)
{
	size_t length = text ? strnlen(text, MAX_TEXT) : 0;
	char *copy = allocate_zeroed(length + 1);

	return copy && text ? memcpy(copy, text, length) : copy;
}

static void begin_marker(const char *name, const char *details)
{
	flush_gl();
	if (!enter())
		return;
	if (depth < MAX_MARKERS) {
		struct call call = { .name = copy_text(name), .details = copy_text(details) };

		if (call.name && call.details) {
			call.number = announce(call.name, call.details);
			calls[depth++] = call;
		}
	} else {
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
	if (!depth || !calls[depth - 1].name)
		return;
	flush_gl();
	if (enter()) {
		close_innermost();
		leave();
	}
}

void end_frame(void)
{
	if (enter()) {
		begin_block("FRAM");
		end_block();
		leave();
	}
}

EXPORTED const struct flightrec_intel flightrec_intel_interface = {
	.version = FLIGHTREC_INTEL_VERSION,
	.begin_call = begin_marker,
	.end_call = end_marker,
	.end_frame = end_frame,
};
