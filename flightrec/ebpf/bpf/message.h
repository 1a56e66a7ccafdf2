/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Builds a record from the registers of a call to one of DRM's debug functions. */
#pragma once
#include "layout.h"
#include "arch.h"
#include "sites.h"
#include "arguments.h"
#include "brief.h"
#include "rings.h"

/* KERN_DEBUG is "\0017". */
#define LEVEL_DEBUG 0x3701

static __always_inline bool is_wanted(u64 category)
{
	return STATE->mask >> (category & 31) & 1;
}

static __always_inline struct scratch *direct_call(void *regs, u64 device, const int named)
{
	struct scratch *s = of_this_cpu(MAP(MAP_SCRATCH));

	if (!s || (named == 4 && record_brief(regs, s)))
		return NULL;
	s->device = device;
	s->flags = 0;
	s->category = ARGUMENT(regs, named - 2);
	begin_call(s, regs, named);
	return s;
}

static __always_inline struct scratch *printer_call(void *regs, const bool has_category)
{
	struct scratch *s = of_this_cpu(MAP(MAP_SCRATCH));
	u64 printer = ARGUMENT(regs, 0);

	if (!s || (has_category && !is_wanted(s->category = peek(s, printer + SETTINGS->printer_category))))
		return NULL;
	s->prefix = peek(s, printer + SETTINGS->printer_prefix);
	if (has_category) {
		s->flags = SITE_PREFIXED;
		s->caller = peek(s, printer + SETTINGS->printer_origin);
		s->device = peek(s, peek(s, printer + SETTINGS->printer_arg) + SETTINGS->drm_device_dev);
	} else {
		s->flags = SITE_PREFIXED | SITE_UNTAGGED;
		s->caller = s->device = s->category = 0;
	}
	if (begin_va_format(s, ARGUMENT(regs, 1)))
		return s;
	__sync_fetch_and_add(&STATE->unrecorded, 1);
	return NULL;
}

/* Reads the call's arguments. Returns NULL if the mask excludes the message, or it is recorded. */
static __always_inline struct scratch *begin_message(void *regs, u64 entry)
{
	struct scratch *s;

	/* (descriptor, device, category, format, ...) */
	if (entry == ENTRY_DEVICE_DEBUG)
		return is_wanted(ARGUMENT(regs, 2)) ? direct_call(regs, ARGUMENT(regs, 1), 4) : NULL;
	OPAQUE(entry);
	switch (entry) {
	case ENTRY_DEBUG: /* (descriptor, category, format, ...) */
		return is_wanted(ARGUMENT(regs, 1)) ? direct_call(regs, 0, 3) : NULL;
	case ENTRY_PRINTER: /* (printer, va_format) */
		return printer_call(regs, true);
	case ENTRY_PLAIN_PRINTER: /* The same, with no category. */
		return STATE->mask ? printer_call(regs, false) : NULL;
	case ENTRY_DEVICE_PRINTK: /* (device, level, format, ...); errors are the kernel log's. */
		s = STATE->mask ? direct_call(regs, ARGUMENT(regs, 0), 3) : NULL;
		return s && (u16)peek(s, ARGUMENT(regs, 1)) == LEVEL_DEBUG ? s : NULL;
	}
	return NULL;
}

/* Continues with the message or the nested format (%pV) that is set up in `s`. */
static __always_inline void go_to_format(void *regs, struct scratch *s)
{
	u64 site = index_find(STATE->by_address, address_hash(s->device, s->caller, s->format));

	s->site = site;
	if (site)
		go_to_stage(regs, STAGE_APPEND);
	else
		go_to_stage(regs, STAGE_LEARN);
}

static __always_inline void learn_stage(void *regs)
{
	struct scratch *s = of_this_cpu(MAP(MAP_SCRATCH));

	if (!s)
		return;
	s->site = learn_site(s);
	go_to_stage(regs, STAGE_APPEND);
}

static __always_inline bool is_node_segment(struct scratch *s)
{
	return SETTINGS->node_full_name && s->segment && s->deferred_kind[s->segment % MAX_SEGMENTS] == KIND_NODE;
}

static __always_inline bool append_message(struct scratch *s, u64 site)
{
	s->first_site = site;
	if (s->flags & SITE_PREFIXED)
		append_string(s, s->prefix);
	return append_arguments(s, site_numbered(site));
}

static __always_inline bool append_segment(struct scratch *s)
{
	if (!s->segment)
		return append_message(s, s->site);
	if (is_node_segment(s))
		return append_node(s, s->deferred_pointer[s->segment % MAX_SEGMENTS]);

	u8 *out = next_value(s);

	if (!out || !s->site)
		return false;
	*(u16 *)out = s->site;
	s->length += 2;
	return append_arguments(s, site_numbered(s->site));
}

/* A segment that cannot be appended ends the record, and the reader marks the rest as lost. */
static __always_inline void finish_segment(void *regs, struct scratch *s, bool is_whole)
{
	if (is_whole && s->segment < s->deferred_count) {
		s->segment++;
		s->device = s->caller = s->flags = s->category = 0;
		if (is_node_segment(s))
			go_to_stage(regs, STAGE_APPEND);
		else if (begin_va_format(s, s->deferred_pointer[s->segment % MAX_SEGMENTS]))
			go_to_format(regs, s);
	}
	write_record(s, s->first_site, s->length);
}

static __always_inline void append_stage(void *regs)
{
	struct scratch *s = of_this_cpu(MAP(MAP_SCRATCH));

	if (!s)
		return;
	if (s->site || s->segment)
		finish_segment(regs, s, append_segment(s));
	else
		__sync_fetch_and_add(&STATE->unrecorded, 1);
}

static __always_inline void start_stage(void *regs, u64 entry)
{
	struct scratch *s = begin_message(regs, entry);

	if (!s)
		return;
	s->length = RECORD_HEADER_BYTES;
	s->segment = s->deferred_count = 0;
	go_to_format(regs, s);
}

static __always_inline void forget_addresses(void)
{
	STATE->generation = bpf_ktime_get_ns() * GOLDEN_RATIO;
}
