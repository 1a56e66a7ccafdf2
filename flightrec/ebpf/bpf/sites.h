/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Call sites. The first call from a site copies its text and plans its arguments, so
 * later calls store only a number, and their records outlive the module that made them.
 *
 * Addresses mean something else after a module loads, and are then forgotten. A second
 * index, by content, keeps a site that is learnt again from being stored again. */
#pragma once
#include "layout.h"

#define CATEGORY_DP 8
#define MAX_NAME_BYTES 64
#define MAX_CALLER_BYTES 160
#define MAX_FORMAT_BYTES 384

/* An index has buckets of four words. A word is a hash's upper 48 bits and a site's
 * number, so that it is written whole. Site 0 does not exist. */
static __always_inline volatile u64 *bucket_of(u64 *index, u64 hash)
{
	return &index[(hash >> 48) % (INDEX_ENTRIES / 4) * 4];
}

static __always_inline u64 index_find(u64 *index, u64 hash)
{
	volatile u64 *bucket = bucket_of(index, hash);

#pragma unroll
	for (int way = 0; way < 4; way++) {
		u64 entry = bucket[way];

		if (!((entry ^ hash) >> 16))
			return entry & 0xffff;
	}
	return 0;
}

/* Evicts at random, which soon parts two busy sites that share a bucket. The exchange
 * is a barrier: whoever finds the number finds the site complete. */
static __always_inline void index_add(u64 *index, u64 hash, u64 site)
{
	volatile u64 *entry = &bucket_of(index, hash)[bpf_get_prandom_u32() % 4];

	__sync_lock_test_and_set(entry, hash >> 16 << 16 | site);
}

static __always_inline u64 mix(u64 hash, u64 word)
{
	hash = (hash ^ word) * GOLDEN_RATIO;
	return hash ^ hash >> 32;
}

static __always_inline char *text_end(struct site *draft)
{
	return &draft->text[*(volatile u16 *)&draft->text_bytes % 512];
}

/* `written` is what a helper returned: a length with its NUL, or an error. */
static __always_inline void keep_text(struct site *draft, long written, long limit)
{
	if (written < 1) {
		*text_end(draft) = 0;
		written = 1;
	}
	*(volatile u16 *)&draft->text_bytes += written > limit ? limit : written;
}

static __always_inline void copy_name(struct scratch *s, u64 owner)
{
	struct site *draft = &s->draft.site;
	/* The name is the first member of a device, a driver, a bus and a class alike. */
	void *name = (void *)peek(s, owner);

	keep_text(draft, bpf_probe_read_kernel_str(text_end(draft), MAX_NAME_BYTES, name),
		  MAX_NAME_BYTES);
}

/* Returns the driver, bus or class whose name dev_printk() puts before the device's. */
static __always_inline u64 owner_of(struct scratch *s)
{
	if (!SETTINGS->device_driver)
		return 0;
	return peek(s, s->device + SETTINGS->device_driver) ?:
	       peek(s, s->device + SETTINGS->device_bus) ?:
	       peek(s, s->device + SETTINGS->device_class);
}

/* Table-driven, because a branch for each character would exhaust the verifier. */
static __always_inline void plan_arguments(struct site *draft, const u8 *format)
{
	u64 state = 0, count = 0, width = 0;

#pragma nounroll
	for (u64 i = 0; i < MAX_FORMAT_BYTES && format[i]; i++) {
		u64 character = format[i];
		/* Bytes past ASCII become 127, which is as ordinary as they are. */
		u64 index = state * 128 + ((character | -(character >> 7)) & 127);

		OPAQUE(index);
		const volatile struct step *step = &SETTINGS->steps[index % (PARSER_STATES * 128)];

		state = step->next;
		width = width * step->scale + step->add;
		count += step->starts_argument;

		u64 past_limit = -((MAX_ARGUMENTS + 1 - count) >> 63);

		OPAQUE(past_limit);
		count += past_limit;

		u64 slot = count * step->plans_argument;

		OPAQUE(slot);
		if (slot > MAX_ARGUMENTS + 1)
			break;
		draft->kinds[slot] = step->kind;
		draft->widths[slot] = width;
		*(volatile u8 *)&draft->argument_count = count;
	}
}

static __always_inline bool draft_site(struct scratch *s)
{
	struct site *draft = &s->draft.site;

#pragma unroll
	for (int i = 0; i <= SITE_HEADER_BYTES / 8; i++)
		((volatile u64 *)s->draft.words)[i] = 0;
	draft->flags = s->flags;
	draft->pace.is_free = (u32)s->category == CATEGORY_DP;
	copy_name(s, owner_of(s));
	copy_name(s, s->device);

	s->word[0] = s->caller;
	keep_text(draft,
		  s->caller ? bpf_snprintf(text_end(draft), MAX_CALLER_BYTES,
					   (const char *)SETTINGS->symbol_format, s->word, 8) : 0,
		  MAX_CALLER_BYTES);

	char *format = text_end(draft);
	long written = bpf_probe_read_kernel_str(format, MAX_FORMAT_BYTES, (void *)s->format);

	if (written < 1)
		return false;
	if (written == MAX_FORMAT_BYTES)
		draft->flags |= SITE_FORMAT_CUT;
	*(volatile u16 *)&draft->text_bytes += written;
	plan_arguments(draft, (u8 *)format);
	return true;
}

static __always_inline u64 store_site(struct scratch *s)
{
	u64 size = SITE_HEADER_BYTES + *(volatile u16 *)&s->draft.site.text_bytes, hash = 0;

	if (size > MAX_SITE_BYTES - 8)
		return 0;
	*(u64 *)((u8 *)s->draft.words + size) = 0;
	s->word[0] = size;
#pragma nounroll
	for (u64 i = 0; i < MAX_SITE_BYTES / 8 && i * 8 < *(volatile u64 *)s->word; i++)
		hash = mix(hash, s->draft.words[i]);

	u64 number = index_find(STATE->by_content, hash);

	if (number)
		return number;

	u64 rounded = (size + SITE_ALIGNMENT - 1) / SITE_ALIGNMENT * SITE_ALIGNMENT;
	u64 offset = fetch_and_add(&STATE->site_bytes, rounded) + SITE_ALIGNMENT;

	OPAQUE(offset);
	if (offset >= SITE_ARENA_BYTES)
		return 0;
	bpf_probe_read_kernel(&STATE->sites[offset], size, &s->draft);
	index_add(STATE->by_content, hash, offset / SITE_ALIGNMENT);
	return offset / SITE_ALIGNMENT;
}

static __always_inline u64 address_hash(u64 device, u64 caller, u64 format)
{
	return (mix((STATE->generation + device) * GOLDEN_RATIO, caller) ^ format) * GOLDEN_RATIO;
}

/* Returns a number for the device, caller and format in `s`, or 0 if there can be none. */
static __always_inline u64 learn_site(struct scratch *s)
{
	/* Spares a full arena the cost of a symbol search for every message. */
	if (STATE->site_bytes >= SITE_ARENA_BYTES || !draft_site(s))
		return 0;

	u64 number = store_site(s);

	index_add(STATE->by_address, address_hash(s->device, s->caller, s->format), number);
	return number;
}

static __always_inline struct site *site_numbered(u64 number)
{
	return (struct site *)&STATE->sites[(number & 0xffff) * SITE_ALIGNMENT];
}
