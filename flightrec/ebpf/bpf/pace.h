/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Tells rare messages from routine ones, by how often their call site logs.
 * This uses nothing of BPF, so that a test can run it through days of logging. */
#pragma once

/* A tick is 2^30 ns, about a second. Each tick in which a site logs adds to its
 * `busy` score, and each one in which it is silent takes a point off. A site is routine
 * after ten busy ticks in a row, or if it keeps logging more than once in ten. */
#define TICK_SHIFT 30
#define BUSY_PER_TICK 10
#define BUSY_ROUTINE 100
#define BUSY_LIMIT 250
/* Messages without a pause that still count as one event, such as a link training. */
#define LONGEST_BURST 800

/* That score is gone after an idle spell, so a site also pays for its messages, in ticks. It is
 * routine while it owes more than its credit. A frame costs the full price, and what follows
 * within a few milliseconds costs little. The debt can pass the credit by more than a night.
 * DisplayPort's few sites do not pay, or a dock would use up their credit each time. */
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
