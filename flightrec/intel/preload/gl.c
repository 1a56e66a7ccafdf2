/* Logs and forwards the GL functions of gl_table.S. */
#include "wrappers.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>

#define INTEGER_REGISTERS 6
#define MAX_STACK_ARGUMENTS 9 /* glCopyImageSubData() */

struct gl_function {
	const char *name, *parameters;
	uint64_t kind;
};

/* The stack as gl_trampoline leaves it. */
struct gl_frame {
	uint64_t integers[INTEGER_REGISTERS];
	union {
		float narrow;
		double wide;
	} reals[8];
	uint64_t padding;
	const void *caller;
	uint64_t stack[];
};

static void *_Atomic targets[MAX_FUNCTIONS * ENTRIES_PER_FUNCTION];
static void (*_Atomic real_flush)(void);
/* What a tracer or a GL library does on behalf of a call is no call of the program's. */
static PER_THREAD bool forwarding;
/* glFlush() is an error between glBegin() and glEnd(). */
static PER_THREAD bool between_begin_and_end;

const struct gl_function *find_gl_function(const struct gl_table *table, const char *name)
{
	if (!name || (strncmp(name, "gl", 2) && strncmp(name, "egl", 3)))
		return NULL;
	for (uint32_t i = 0; i < table->count; i++)
		if (!strcmp(name, table->functions[i].name))
			return &table->functions[i];
	return NULL;
}

static bool is_unloaded(const void *address)
{
	Dl_info info;

	return !dladdr(address, &info);
}

void *wrap_gl_function(const struct gl_table *table, const struct gl_function *function, void *real)
{
	size_t exported = (function - table->functions) * ENTRIES_PER_FUNCTION;
	size_t end = exported + ENTRIES_PER_FUNCTION;

	if (!real || is_in_logger(real))
		return real;
	for (size_t entry = exported + 1; entry < end; entry++) {
		void *target = NULL;

		if (atomic_compare_exchange_strong(&targets[entry], &target, real) || target == real)
			return table->entries[entry];
	}
	/* Some programs load and unload their GL library over and over. */
	for (size_t entry = exported + 1; entry < end; entry++) {
		void *target = targets[entry];

		if (is_unloaded(target) && atomic_compare_exchange_strong(&targets[entry], &target, real))
			return table->entries[entry];
	}
	if (enter()) {
		NOTE_ONCE("Some calls are not logged: too many libraries have a %s.", function->name);
		leave();
	}
	return real;
}

/* Without a current context glFlush() does nothing. To ask EGL for one would reset its error. */
void flush_gl(void)
{
	int error = errno;

	if (!logging() || settings.method != METHOD_FLUSH || forwarding || between_begin_and_end)
		return;
	if (!real_flush)
		real_flush = real_gl_symbol("glFlush", NULL);
	if (real_flush) {
		forwarding = true;
		real_flush();
		forwarding = false;
	}
	errno = error;
}

static void begin_gl_call(const char *name, const char *details)
{
	flush_gl();
	if (enter()) {
		push_gl_call(name, details);
		leave();
	}
}

static void end_gl_call(void)
{
	flush_gl();
	if (!enter())
		return;
	/* A debug callback may have left markers open inside it. */
	while (pop_call())
		;
	leave();
}

void end_frame(void)
{
	if (enter()) {
		begin_block("FRAM");
		end_block();
		leave();
	}
}

static void *look_up(const struct gl_table *table, void *(*get_address)(const char *),
		     const char *name)
{
	const struct gl_function *function = find_gl_function(table, name);
	void *found;

	/* A program that loads only libEGL has no library that exports it. */
	if (function && !real_flush && (found = get_address("glFlush"))) {
		keep_loaded(found);
		real_flush = found;
	}
	found = get_address(name);
	return function ? wrap_gl_function(table, function, found) : found;
}

static int format_integer(char *text, size_t room, char type, uint64_t value)
{
	switch (type) {
	case 'u':
		return snprintf(text, room, "%u", (uint32_t)value);
	case 'x':
		return snprintf(text, room, "0x%x", (uint32_t)value);
	case 'l':
		return snprintf(text, room, "%ld", (long)value);
	case 'p':
		return snprintf(text, room, "0x%lx", (unsigned long)value);
	default:
		return snprintf(text, room, "%d", (int32_t)value);
	}
}

/* Formats a call's arguments, and returns how many of them are on the stack. */
static size_t describe(const char *parameters, const struct gl_frame *frame, char *text, size_t room)
{
	size_t integers = 0, reals = 0, on_stack = 0, used = 0;

	text[0] = 0;
	while (*parameters) {
		int length = strcspn(parameters, ": ");
		char type = parameters[length] == ':' ? parameters[length + 1] : 'i', value[32];

		if (type == 'f')
			snprintf(value, sizeof(value), "%g", frame->reals[reals++].narrow);
		else if (type == 'd')
			snprintf(value, sizeof(value), "%g", frame->reals[reals++].wide);
		else
			format_integer(value, sizeof(value), type, integers < INTEGER_REGISTERS ?
				       frame->integers[integers++] : frame->stack[on_stack++]);
		if (used < room)
			used += snprintf(text + used, room - used, "%s%.*s=%s", used ? ", " : "",
					 length, parameters, value);
		parameters += strcspn(parameters, " ");
		parameters += strspn(parameters, " ");
	}
	return on_stack;
}

/* In this ABI, a function ignores the arguments that it does not have. */
static uint64_t forward(void *target, const struct gl_frame *frame, size_t on_stack)
{
	uint64_t (*function)(uint64_t, ...) = target;
	const uint64_t *i = frame->integers;
	uint64_t s[MAX_STACK_ARGUMENTS] = { 0 }, result;
	bool was_forwarding = forwarding;

	memcpy(s, frame->stack, on_stack * sizeof(s[0]));
	forwarding = true;
	result = function(i[0], i[1], i[2], i[3], i[4], i[5], frame->reals[0].wide,
			  frame->reals[1].wide, frame->reals[2].wide, frame->reals[3].wide,
			  frame->reals[4].wide, frame->reals[5].wide, frame->reals[6].wide,
			  frame->reals[7].wide, s[0], s[1], s[2], s[3], s[4], s[5], s[6], s[7], s[8]);
	forwarding = was_forwarding;
	return result;
}

uint64_t gl_dispatch(uint32_t entry, const struct gl_frame *frame, const struct gl_table *table)
{
	const struct gl_function *function = &table->functions[entry / ENTRIES_PER_FUNCTION];
	void *target = targets[entry];
	char details[512];
	size_t on_stack;
	uint64_t result;

	if (!target)
		target = targets[entry] = real_gl_symbol(function->name, frame->caller);
	if (!target)
		return 0; /* A weak reference was bound to the logger, and there is no GL library. */
	if (function->kind == KIND_LOOKUP)
		return (uintptr_t)look_up(table, target, POINTER(frame->integers[0]));
	on_stack = describe(function->parameters, frame, details, sizeof(details));
	if (forwarding)
		return forward(target, frame, on_stack);

	if (function->kind == KIND_BEGIN) {
		flush_gl();
		between_begin_and_end = true;
	} else if (function->kind != KIND_SWAP) {
		begin_gl_call(function->name, details);
	}
	result = forward(target, frame, on_stack);
	if (function->kind == KIND_END)
		between_begin_and_end = false;
	if (function->kind == KIND_SWAP)
		end_frame();
	else if (function->kind != KIND_BEGIN)
		end_gl_call();
	return result;
}
