/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* A short cut for nearly every message: one from __drm_dev_dbg() at a known call site, with a few
 * integers, pointers and short strings. It writes the record that message.h would. */
#pragma once
#include "arch.h"
#include "arguments.h"
#include "rings.h"

/* Even if every one of these arguments is a short string, the record's length fits a byte. */
#define MOST_BRIEF_ARGUMENTS 7

/* Returns false for a value that needs the long way. */
static __always_inline bool append_brief(struct scratch *s, u64 kind, u64 value)
{
	u64 length = s->brief_length, size;
	u8 *out = &s->record.bytes[length];

	if (kind <= KIND_LONG)
		size = put_integer(out, value, kind);
	else if (kind == KIND_POINTER)
		size = put_pointer(out, value);
	else if (kind != KIND_STRING || !(size = put_short_string(out, value)))
		return false;
	s->brief_length = length + size;
	return true;
}

/* The arguments are (descriptor, device, category, format, ...). Returns whether it is done. */
static __always_inline bool record_brief(void *regs, struct scratch *s)
{
	if (!WORDS_TYPE)
		return false;

	const volatile u64 *stack = as_words(STACK(regs));
	u64 hash = address_hash(ARGUMENT(regs, 1), CALLER(regs, stack), ARGUMENT(regs, 3));
	u64 number = index_find(STATE->by_address, hash);
	const volatile u8 *kinds = site_numbered(number)->kinds;
	u64 kind;

	if (!number)
		return false;
	s->first_site = number;
	s->brief_length = RECORD_HEADER_BYTES;
#define TAKE(n)								\
	if (!(kind = kinds[n]))						\
		goto taken;						\
	if (!append_brief(s, kind, ANY_ARGUMENT(regs, stack, n + 3)))	\
		return false
	TAKE(1); TAKE(2); TAKE(3); TAKE(4); TAKE(5); TAKE(6); TAKE(MOST_BRIEF_ARGUMENTS);
#undef TAKE
	if (kinds[MOST_BRIEF_ARGUMENTS + 1])
		return false;
taken:
	write_record(s, s->first_site, s->brief_length);
	return true;
}
