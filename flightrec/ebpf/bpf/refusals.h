/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Counts a display server's failed requests by CRTC, since one monitor can freeze beside another.
 *
 * The CRTCs are taken from the request's arguments, because a bad value is refused before the
 * kernel has an atomic state that names them. Only a server that has a failure to its name gets
 * here, so a healthy one's frames do not pay for the look-ups. */
#pragma once
#include "requests.h"

#define OBJECT_CRTC 0xcccccccc
#define OBJECT_PLANE 0xeeeeeeee

/* Notes the CRTC that has this ID, or the one that shows the plane that has it. */
static __always_inline void note_crtc(struct draft *d, u64 config, u32 id)
{
	u64 object = find_object(config, id), crtc = 0;
	struct { u32 id, type; } found;

	bpf_probe_read_kernel(&found, sizeof(found), (void *)object);
	if (found.type == OBJECT_CRTC)
		crtc = object - SETTINGS->crtc_base;
	else if (found.type == OBJECT_PLANE)
		crtc = MEMBER(u64, MEMBER(u64, object - SETTINGS->plane_base, plane_state),
			      plane_state_crtc);
	if (found.id != id || !crtc)
		return;

	u64 index = MEMBER(u32, crtc, crtc_index) % NO_CRTC;

	d->crtcs[index] = crtc;
	d->crtc_bits |= 1ULL << index;
}

/* A plane or a connector that is being turned on has its CRTC only as the value of a property. */
static __always_inline void find_crtcs(struct draft *d, u64 config)
{
	struct request *r = &d->request;

	d->crtc_bits = d->crtcs[NO_CRTC] = 0;
	d->crtc_id = id_of_property(config, SETTINGS->config_crtc_id);
#pragma nounroll
	for (u64 i = 0; i < MOST_OBJECTS && i < *(volatile u32 *)&r->object_count; i++)
		note_crtc(d, config, r->objects[i]);
#pragma nounroll
	for (u64 at = 0; at < MOST_PROPERTIES && at < d->property; at++)
		if (r->properties[at] == d->crtc_id)
			note_crtc(d, config, r->values[at]);
	/* Failures that name no CRTC could be of any, so any success ends their run. */
	if (!r->error || !d->crtc_bits)
		d->crtc_bits |= 1ULL << NO_CRTC;
}

/* A run that has lasted ends only with a success, so its end shows that the screen works again.
 * A shorter one is forgotten after a pause. */
static __always_inline void update_run(struct draft *d, volatile struct server *server, u64 index,
				       u64 now)
{
	volatile struct run *run = &server->runs[index];
	u32 is_flip = d->request.call == CALL_PAGE_FLIP;
	u64 bit = 1ULL << index;

	if (!run->has_lasted && now - run->failed > RUN_GAP_NS)
		server->open_runs &= ~bit;
	if (!(d->crtc_bits & bit))
		return;
	if (!d->request.error) {
		server->open_runs &= ~bit;
		return;
	}
	/* A server can do without the older flips, so any other failure counts for more. */
	if (!(server->open_runs & bit) || run->is_of_flips > is_flip) {
		run->failures = run->has_lasted = 0;
		run->crtc = d->crtcs[index];
		run->since = now;
		run->is_of_flips = is_flip;
	}
	if (run->is_of_flips != is_flip)
		return;
	run->failed = now;
	run->error = d->request.error;
	if (++run->failures >= LEAST_REFUSALS && now - run->since >= REFUSED_NS)
		run->has_lasted = true;
	server->open_runs |= bit;
}

/* Continues request_stage(), which has read the arguments. */
static __always_inline void count_request_stage(void *regs)
{
	struct ioctl *ioctl = ioctl_of(bpf_get_current_pid_tgid());
	struct draft *d = of_this_cpu(MAP(MAP_DRAFT));
	u64 now = bpf_ktime_get_ns();

	if (!d)
		return;
	find_crtcs(d, ioctl->device + SETTINGS->device_config);

	struct server *server = server_at(ioctl->server - 1);

#pragma nounroll
	for (u64 i = 0; i < RUN_SLOTS; i++) {
		u64 index = i;

		OPAQUE(index);
		if (index < RUN_SLOTS)
			update_run(d, server, index, now);
	}
	offer_to_keep(regs, ioctl, &d->request);
}
