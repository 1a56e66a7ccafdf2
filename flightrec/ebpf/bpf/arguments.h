/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Appends a message's arguments to its record, with the bytes that they point to.
 * docs/reference/formats.md describes the encoding, and records.py decodes it. */
#pragma once
#include "layout.h"

/* The longest value, with its length byte and a NUL that helpers add. */
#define MAX_VALUE_BYTES 256
#define MAX_NODE_DEPTH 8
#define MAX_NODE_PROPERTIES 24

/* Returns where the next value goes, or NULL if the record is full. */
static __always_inline u8 *next_value(struct scratch *s)
{
	u64 length = s->length;

	return length > MAX_RECORD_BYTES - MAX_VALUE_BYTES ? NULL : &s->record.bytes[length];
}

/* Each of these writes one value at `out` and returns its size. */

/* Little-endian: the next value overwrites an int's upper half. */
static __always_inline u64 put_integer(u8 *out, u64 value, u64 kind)
{
	*(u64 *)out = value;
	return kind * 4;
}

/* Only a hash of a pointer is ever shown, so half of one will do. NULL and error numbers stay what
 * they are, and nothing else comes to look like them. */
static __always_inline u64 put_pointer(u8 *out, u64 pointer)
{
	*(u32 *)out = (u64)(s32)pointer == pointer ? pointer : pointer * GOLDEN_RATIO >> 34 | 1 << 30;
	return 4;
}

static __always_inline u64 put_status(u8 *out, u8 status)
{
	*out = status;
	return 1;
}

/* printf refuses to follow NULL, the first page and error numbers. */
static __always_inline bool is_invalid(u64 pointer)
{
	return pointer + 4095 < 4095 + 4096;
}

static __always_inline u64 put_failure(u8 *out, u64 pointer)
{
	return put_status(out, !pointer ? VALUE_NULL :
			       is_invalid(pointer) ? VALUE_INVALID : VALUE_UNREADABLE);
}

/* Sets the top bit of the word's first NUL byte, and of no byte before it. */
static __always_inline u64 nul_bits(u64 word)
{
	return (word - 0x0101010101010101) & ~word & 0x8080808080808080;
}

/* The kernel's helper copies a byte at a time. Nearly every string ends within four words, and
 * this copies those a word at a time. It returns 0 for any other. What it copies past the end,
 * the next value overwrites. */
static __always_inline u64 put_short_string(u8 *out, u64 pointer)
{
	/* Within one page, a first word that is not 0 shows that the rest can be read. */
	if ((pointer & 4095) > 4096 - 4 * 8)
		return 0;

	const volatile u64 *words = as_words(pointer);
	u64 *copy = (u64 *)(out + 1), length = 0, nuls;

	if (!(copy[0] = words[0]))
		return 0;
	if (!(nuls = nul_bits(copy[0])) &&
	    (length = 8, !(nuls = nul_bits(copy[1] = words[1]))) &&
	    (length = 16, !(nuls = nul_bits(copy[2] = words[2]))) &&
	    (length = 24, !(nuls = nul_bits(copy[3] = words[3]))))
		return 0;
	/* Multiplying by the lowest bit that is set shifts the number of its byte into the top
	 * byte. */
	length += ((nuls & -nuls) >> 7) * 0x0001020304050607 >> 56;
	*out = length;
	return 1 + length;
}

static __always_inline u64 put_string(u8 *out, u64 pointer)
{
	u64 size = WORDS_TYPE ? put_short_string(out, pointer) : 0;

	if (size)
		return size;

	/* One byte more than is shown tells a string that was cut from one that just fits. */
	long written = bpf_probe_read_kernel_str(out + 1, MAX_STRING_BYTES + 2, (void *)pointer);

	if (written < 1)
		return put_failure(out, pointer);
	*out = written - 1;
	return written;
}

static __always_inline u64 put_bytes(u8 *out, u64 pointer, u64 count)
{
	if (count > MAX_STRING_BYTES)
		count = MAX_STRING_BYTES;
	if (is_invalid(pointer) || bpf_probe_read_kernel(out + 1, count, (void *)pointer))
		return put_failure(out, pointer);
	*out = count;
	return 1 + count;
}

static __always_inline u64 put_symbol(struct scratch *s, u8 *out, u64 address, const bool offset)
{
	const volatile char *format =
		offset ? SETTINGS->symbol_offset_format : SETTINGS->symbol_format;

	s->word[0] = address;

	u64 written = bpf_snprintf((char *)out + 1, MAX_STRING_BYTES + 2, (const char *)format,
				   s->word, 8);

	if ((s64)written < 1)
		return put_status(out, VALUE_UNREADABLE);
	if (written > MAX_STRING_BYTES + 2)
		written = MAX_STRING_BYTES + 2;
	*out = written - 1;
	return written;
}

/* Nested formats and device tree nodes become segments of their own, after this one. */
static __always_inline u64 defer(struct scratch *s, u8 *out, u64 pointer, u64 kind)
{
	u64 segment = s->deferred_count + 1;

	if (kind == KIND_NODE && !SETTINGS->node_full_name)
		return put_status(out, VALUE_UNSUPPORTED);
	if (is_invalid(pointer))
		return put_failure(out, pointer);
	if (segment >= MAX_SEGMENTS)
		return put_status(out, VALUE_UNREADABLE);
	s->deferred_pointer[segment] = pointer;
	s->deferred_kind[segment] = kind;
	s->deferred_count = segment;
	return put_status(out, VALUE_DEFERRED);
}

static __always_inline u64 put_pointee(struct scratch *s, u8 *out, u64 kind, u64 width, u64 *argument)
{
	if (kind == KIND_SYMBOL)
		return put_symbol(s, out, *argument, false);
	if (kind == KIND_SYMBOL_OFFSET)
		return put_symbol(s, out, *argument, true);
	if (kind == KIND_NESTED || kind == KIND_NODE)
		return defer(s, out, *argument, kind);

	if (width == WIDTH_FROM_ARGUMENT) {
		s64 given = (s32)argument[-1];

		width = given < 0 ? -given : given;
	} else if (!width) {
		width = 1;
	}
	if (kind == KIND_BITMAP)
		width = (width + 7) / 8;
	/* The value goes through memory, which the verifier does not follow. It then checks what
	 * comes next once, and not once for each path to here. */
	s->word[0] = width;
	return put_bytes(out, *argument, *(volatile u64 *)s->word);
}

static __always_inline bool append_arguments(struct scratch *s, struct site *site)
{
	if (!load_arguments(s, site->argument_count > MAX_ARGUMENTS ? MAX_ARGUMENTS :
								      site->argument_count))
		return false;
#pragma nounroll
	for (u64 n = 1; n <= MAX_ARGUMENTS && n <= *(volatile u8 *)&site->argument_count; n++) {
		u64 kind = site->kinds[n], value = s->arguments[n];
		u8 *out = next_value(s);

		if (!out)
			return false;
		if (kind <= KIND_LONG) {
			s->length += put_integer(out, value, kind);
		} else if (kind == KIND_POINTER) {
			s->length += put_pointer(out, value);
		} else if (kind == KIND_STRING) {
			s->length += put_string(out, value);
		} else {
			s->length += put_pointee(s, out, kind, site->widths[n], &s->arguments[n]);
		}
	}
	return true;
}

static __always_inline bool append_string(struct scratch *s, u64 pointer)
{
	u8 *out = next_value(s);

	if (out)
		s->length += put_string(out, pointer);
	return out;
}

/* Appends a device tree node: its first compatible string, its name, its ancestors', and NULL. */
static __always_inline bool append_node(struct scratch *s, u64 node)
{
	const u64 compatib = 0x62697461706d6f63;
	u64 property = peek(s, node + SETTINGS->node_properties), compatible = 0;

#pragma nounroll
	for (int i = 0; i < MAX_NODE_PROPERTIES && property; i++) {
		if (peek(s, peek(s, property)) == compatib) {
			compatible = peek(s, property + SETTINGS->property_value);
			break;
		}
		property = peek(s, property + SETTINGS->property_next);
	}
	/* If the search gave up, an invalid pointer says that the answer is unknown. */
	if (!append_string(s, property && !compatible ? 1 : compatible))
		return false;
#pragma nounroll
	for (int i = 0; i < MAX_NODE_DEPTH && node; i++) {
		if (!append_string(s, peek(s, node + SETTINGS->node_full_name) ?: 1))
			return false;
		node = peek(s, node + SETTINGS->node_parent);
	}
	return !node && append_string(s, 0);
}
