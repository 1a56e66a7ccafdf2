/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Tells rare messages from routine ones, by how often their call site logs.
 * A compositor repeats a dozen messages on every frame. Those go to the routine ring, so that they
 * do not push the last mode set out of the rare one. The constants that reports also need are in
 * layout.py. This uses nothing of BPF, so that a test can run it through days of logging. */
#pragma once

/* A tick is 2^30 ns, about a second. Each tick in which a site logs adds to its
 * `busy` score, and each one in which it is silent takes a point off. A site is routine
 * after ten busy ticks in a row, or if it keeps logging more than once in ten. The score's limit
 * makes it rare again after three minutes of silence at most. */
#define BUSY_LIMIT 250

/* That score is gone after an idle spell, and then a desktop's first frames would count as rare
 * each time that it wakes. So a site also runs up a debt for its messages, which falls by one in
 * each tick, and it is routine while it owes more than its credit. The credit lasts for 512
 * frames. A message that follows another within a few milliseconds costs little, since a mode set
 * has many. A site that logs on every frame owes enough to stay routine through 19 silent hours.
 * DisplayPort's few sites run up no debt, or a dock would use up their credit each time. */
#define MOMENT_SHIFT 21
#define PRICE 128
#define PRICE_IN_A_ROW 8
#define CREDIT (512 * PRICE)
#define MOST_DEBT (CREDIT + 512 * PRICE)

/* CPUs race on this, which at worst puts a message in the other ring. */
struct pace {
	u32 window_start, window_bytes;
	u32 tick, moment, debt;
	u16 burst;
	u8 busy, is_free;
};

static __always_inline void begin_tick(struct pace *pace, u32 tick)
{
	u32 passed = tick - pace->tick, silent = passed - 1;
	u32 busy = (pace->busy > silent ? pace->busy - silent : 0) + BUSY_PER_TICK;

	pace->busy = busy > BUSY_LIMIT ? BUSY_LIMIT : busy;
	pace->debt = pace->debt > passed ? pace->debt - passed : 0;
	pace->tick = tick;
	if (silent)
		pace->burst = 0;
}

/* `head` and `lap` are the rare ring's bytes ever written, and its size. */
static __always_inline bool is_rare(struct pace *pace, u64 time, u32 size, const volatile u64 *head,
				    const volatile u32 *lap)
{
	u64 tick = time >> TICK_SHIFT;

	if (tick > pace->tick)
		begin_tick(pace, tick);
	/* Nearly every message leaves here, and has written nothing that other CPUs read. */
	else if (pace->debt >= MOST_DEBT)
		return false;

	u32 moment = time >> MOMENT_SHIFT;

	if (!pace->is_free && pace->debt < MOST_DEBT)
		pace->debt += moment - pace->moment > 1 ? PRICE : PRICE_IN_A_ROW;
	pace->moment = moment;
	if (pace->debt > CREDIT || pace->busy > BUSY_ROUTINE || pace->burst >= LONGEST_BURST)
		return false;

	/* However it is paced, a site gets a third of each lap of the ring, and no more. */
	if ((u32)*head - pace->window_start >= *lap) {
		pace->window_start = *head;
		pace->window_bytes = 0;
	}
	if (pace->window_bytes + size > *lap / 3)
		return false;
	pace->window_bytes += size;
	pace->burst++;
	return true;
}
