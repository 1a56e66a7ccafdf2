/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Operations that the daemon runs on demand, with BPF_PROG_RUN. Each returns 0 if it worked. */
#pragma once
#include "buffers.h"

#define KALLSYMS_LOOKUP_NAME 179

static __always_inline long maintain(u64 action, u64 subject, u64 detail)
{
	if (action == MAINTENANCE_ADOPT) {
		adopt_buffer(subject, detail);
		return 0;
	}
	OPAQUE(detail);
	return detail > PEEK_BYTES || bpf_probe_read_kernel(TABLES->window, detail, (void *)subject);
}

/* Replaces the name in the window with its address. Reading /proc/kallsyms takes far longer. */
static __always_inline long look_up_symbol(void)
{
	long (*const look_up)(void *, int, int, u64 *) = (void *)KALLSYMS_LOOKUP_NAME;
	u64 address = 0;
	long error = look_up(TABLES->window, PEEK_BYTES, 0, &address);

	*(u64 *)TABLES->window = address;
	return error != 0;
}
