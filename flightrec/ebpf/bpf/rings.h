/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Puts a record in one of the two rings. docs/reference/formats.md describes its header. */
#pragma once
#include "sites.h"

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
	*(u32 *)&s->record.bytes[length] = 0;

	u64 first = site << SITE_SHIFT | bpf_get_current_pid_tgid() >> 32 << CHECK_BITS;
	u64 time = bpf_ktime_get_ns(), size = (length + 3) & ~3ULL, position, offset;

	if (is_rare(&site_numbered(site)->pace, time, size, &STATE->rare_head, &SETTINGS->rare_bytes)) {
		position = fetch_and_add(&STATE->rare_head, size);
		offset = position % SETTINGS->rare_bytes;
	} else {
		position = fetch_and_add(&STATE->routine_head, size);
		offset = position % SETTINGS->routine_bytes + SETTINGS->routine_at;
	}
	OPAQUE(offset);
	if (offset > SETTINGS->last_offset)
		return;

	volatile u64 *out = (u64 *)(RINGS + offset);
	u64 sum = first, sum_of_sums = first + position + STATE->secret;

#define PUT(place, value) (sum_of_sums += sum += ({ u64 word = (value); (place) = word; word; }))
#define COPY_IF_THERE(i) if (size < (i) * 8 + 8) goto copied; PUT(out[i], s->record.words[i])
	PUT(out[1], length << LENGTH_SHIFT | time >> TIME_SHIFT << (64 - LENGTH_SHIFT) >> (64 - LENGTH_SHIFT));
	/* Unrolled as far as most records go. */
	COPY_IF_THERE(2); COPY_IF_THERE(3); COPY_IF_THERE(4); COPY_IF_THERE(5);
	COPY_IF_THERE(6); COPY_IF_THERE(7); COPY_IF_THERE(8); COPY_IF_THERE(9);
	s->length = size;
#pragma nounroll
	for (u64 i = 10; i < MAX_RECORD_BYTES / 8 && i * 8 + 8 <= s->length; i++)
		PUT(out[i], s->record.words[i]);
copied:
	/* The next record may begin in the other half of the last word. */
	if (size & 4) {
		u64 last = size - 4;

		OPAQUE(last);
		last %= MAX_RECORD_BYTES;
		PUT(*(volatile u32 *)((u8 *)out + last), *(u32 *)&s->record.bytes[last]);
	}
	out[0] = first | sum_of_sums * GOLDEN_RATIO >> (64 - CHECK_BITS);
}
