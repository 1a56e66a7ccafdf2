/* Keeps each thread's stack of open calls, and logs where each begins and ends. */
#include "tracking.h"

#define MAX_TEXT (64 * KIB)

struct call {
	uint64_t number;
	char *name, *details; /* A marker's, kept for a child. NULL in a GL call. */
};

/* GL calls do not nest, so there is always room for one. */
static PER_THREAD struct call calls[MAX_MARKERS + 1];
static PER_THREAD unsigned int depth;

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

void open_spans_of_calls(struct buffer *buffer)
{
	for (struct call *call = calls; call < calls + depth; call++)
		open_span(buffer, call->number, thread_id());
}

bool is_in_marker(void)
{
	return depth && calls[depth - 1].name;
}

bool pop_call(void)
{
	bool is_marker = is_in_marker();
	struct call *call;

	if (!depth)
		return false;
	call = &calls[--depth];
	scan_end_call(call->number);
	begin_block("DONE");
	put64(call->number);
	end_block();
	free(call->name);
	free(call->details);
	return is_marker;
}

static char *copy_text(const char *text)
{
	size_t length = text ? strnlen(text, MAX_TEXT) : 0;
	char *copy = allocate_zeroed(length + 1);

	return copy && text ? memcpy(copy, text, length) : copy;
}

bool push_marker(const char *name, const char *details)
{
	struct call call;

	if (depth >= MAX_MARKERS)
		return false;
	call = (struct call){ .name = copy_text(name), .details = copy_text(details) };
	if (call.name && call.details) {
		call.number = announce(call.name, call.details);
		calls[depth++] = call;
	}
	return true;
}

void push_gl_call(const char *name, const char *details)
{
	if (depth < COUNT(calls))
		calls[depth++] = (struct call){ .number = announce(name, details) };
}
