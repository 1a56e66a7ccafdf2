/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The two rings: which one a message goes to, and how it gets there. */
#pragma once
#include "layout.h"

/* A tick is 2^30 ns, about a second. Each tick in which a site logs adds to its
 * `busy` score, and each one in which it is silent takes a point off. A site is routine
 * after ten busy ticks in a row, or if it keeps logging more than once in ten. */
#define TICK_SHIFT 30
#define BUSY_PER_TICK 10
#define BUSY_ROUTINE 100
#define BUSY_LIMIT 250
/* Messages without a pause that still count as one event, such as a link training. */
#define LONGEST_BURST 800

/* CPUs race on `pace`, which at worst puts a message in the other ring. */
static __always_inline bool is_rare(struct pace *pace, u64 time, u64 size)
{
	u32 tick = time >> TICK_SHIFT;
	s32 silent = tick - pace->tick - 1;

	if (silent >= 0) {
		s32 busy = pace->busy > silent ? pace->busy - silent : 0;

		pace->busy = busy + BUSY_PER_TICK > BUSY_LIMIT ? BUSY_LIMIT : busy + BUSY_PER_TICK;
		pace->tick = tick;
		if (silent)
			pace->burst = 0;
	}
	if (pace->busy > BUSY_ROUTINE || pace->burst >= LONGEST_BURST)
		return false;

	/* However it is paced, a site gets a third of each lap of the ring, and no more. */
	if (STATE->rare_head - pace->window_start >= SETTINGS->rare_bytes) {
		pace->window_start = STATE->rare_head;
		pace->window_bytes = 0;
	}
	if (pace->window_bytes + size > SETTINGS->rare_bytes / 3)
		return false;
	pace->window_bytes += size;
	pace->burst++;
	return true;
}

/* Writers claim space with one atomic addition and never wait, so a reader can meet a
 * record that is half written, or that a stalled CPU wrote over. The checksum exposes
 * both. It covers the position, which exposes leftovers of the last lap too, and a
 * secret, so that a string from user space cannot pose as a record.
 *
 * A record is never split: one that passes the ring's end runs into slack behind it. */
static __always_inline void write_record(struct scratch *s)
{
	u64 length = s->length, time = bpf_ktime_get_ns(), position, offset;

	if (length > MAX_RECORD_BYTES)
		return;
	*(u64 *)&s->record.bytes[length] = 0;
	s->record.header.check = 0;
	s->record.header.length = length;
	s->record.header.time = time;
	s->record.header.pid = bpf_get_current_pid_tgid() >> 32;

	u64 size = (length + 7) & ~7ULL;

	if (is_rare(&site_numbered(s->record.header.site)->pace, time, size)) {
		position = fetch_and_add(&STATE->rare_head, size);
		offset = position % SETTINGS->rare_bytes;
	} else {
		position = fetch_and_add(&STATE->routine_head, size);
		offset = position % SETTINGS->routine_bytes + SETTINGS->rare_bytes + MAX_RECORD_BYTES;
	}
	OPAQUE(offset);
	if (offset > (u64)SETTINGS->rare_bytes + MAX_RECORD_BYTES + SETTINGS->routine_bytes)
		return;

	volatile u64 *out = (u64 *)(RINGS + offset);
	u64 sum = 0, sum_of_sums = position + STATE->secret;

#define COPY(i) (sum_of_sums += sum += ({ u64 word = s->record.words[i]; out[i] = word; word; }))
#define COPY_IF_THERE(i) if (size <= (i) * 8) goto copied; COPY(i)
	/* Unrolled as far as most records go. */
	COPY(0); COPY(1); COPY(2);
	COPY_IF_THERE(3); COPY_IF_THERE(4); COPY_IF_THERE(5); COPY_IF_THERE(6);
	COPY_IF_THERE(7); COPY_IF_THERE(8); COPY_IF_THERE(9); COPY_IF_THERE(10);
#pragma nounroll
	for (u64 i = 11; i < MAX_RECORD_BYTES / 8 && i * 8 < s->length; i++)
		COPY(i);
copied:
	*(volatile u32 *)out = sum_of_sums * GOLDEN_RATIO >> 32;
}
