/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Puts a record in one of the two rings. docs/reference/formats.md describes its header. */
#pragma once
#include "sites.h"

/* Keeps the compiler from taking the access apart into bytes. */
static __always_inline volatile u32 *half_word_at(volatile u64 *words, u64 offset)
{
	volatile u32 *half = (void *)words + offset;

	OPAQUE(half);
	return half;
}

/* Writers claim space with one atomic addition and never wait, so a reader can meet a
 * record that is half written, or that a stalled CPU wrote over. The checksum exposes
 * both. It covers the position, which exposes leftovers of the last lap too, and a
 * secret, so that a string from user space cannot pose as a record.
 *
 * A record is never split: one that passes the ring's end runs into slack behind it. */
static __always_inline void write_record(struct scratch *s, u64 site, u64 length)
{
	if (length >= MAX_RECORD_BYTES)
		return;

	u64 size = (length + 3) & ~3ULL;
	u64 *words = s->record.words;

	*half_word_at(words, length) = 0;
	words[0] = site << SITE_SHIFT | (bpf_get_current_pid_tgid() >> 32) * (1 << CHECK_BITS);

	struct pace *pace = &site_numbered(site)->pace;

	OPAQUE(pace);

	u64 time = bpf_ktime_get_ns(), position, offset;

	words[1] = length << LENGTH_SHIFT | (time >> TIME_SHIFT & ((1ULL << LENGTH_SHIFT) - 1));
	if (is_rare(pace, time, size, &STATE->rare_head, &SETTINGS->rare_bytes)) {
		position = fetch_and_add(&STATE->rare_head, size);
		offset = position % SETTINGS->rare_bytes;
	} else {
		const volatile struct settings *settings = SETTINGS;

		position = fetch_and_add(&STATE->routine_head, size);
		offset = position % settings->routine_bytes + settings->routine_at;
	}
	OPAQUE(offset);
	if (offset > SETTINGS->last_offset)
		return;

	volatile u64 *out = (u64 *)(RINGS + offset);
	u64 sum = words[0], sum_of_sums = sum + position + STATE->secret;

/* In assembly, or the compiler copies both sums at every step. */
#define PUT(place, value) ({								\
	u64 word = (value);								\
	(place) = word;									\
	asm volatile("%0 += %2\n%1 += %0" : "+r"(sum), "+r"(sum_of_sums) : "r"(word));	\
})
#define COPY_IF_THERE(i) if (size < (i) * 8 + 8) goto copied; PUT(out[i], words[i])
	/* Unrolled as far as most records go. */
	PUT(out[1], words[1]);
	COPY_IF_THERE(2); COPY_IF_THERE(3); COPY_IF_THERE(4); COPY_IF_THERE(5);
	COPY_IF_THERE(6); COPY_IF_THERE(7); COPY_IF_THERE(8); COPY_IF_THERE(9);
	s->length = size;
#pragma nounroll
	for (u64 i = 10; i < MAX_RECORD_BYTES / 8 && i * 8 + 8 <= s->length; i++)
		PUT(out[i], words[i]);
copied:
	/* The next record may begin in the other half of the last word. */
	if (size & 4) {
		u64 last = (size - 4) % MAX_RECORD_BYTES;

		PUT(*half_word_at(out, last), *half_word_at(words, last));
	}
	out[0] = words[0] | sum_of_sums * GOLDEN_RATIO >> (64 - CHECK_BITS);
}
