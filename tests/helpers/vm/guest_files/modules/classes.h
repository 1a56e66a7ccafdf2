/* SPDX-License-Identifier: GPL-2.0 */
/* An imitation of the drm_trace that was proposed in 2019: tracepoints in events/drm with an
 * event_class field. The proposal's values are not known, so these differ from drm.debug's. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM drm
#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#undef TRACE_INCLUDE_FILE
#define TRACE_INCLUDE_FILE classes

#if !defined(FR_CLASSES_H) || defined(TRACE_HEADER_MULTI_READ)
#define FR_CLASSES_H
#include <linux/tracepoint.h>

#define CLASS_VBLANK 0x1
#define CLASS_CRTC (1 << 12)

#ifndef CLASS_TEXT
#define CLASS_FORMAT "%s"
#define CLASS_TEXT(class) __print_flags(class, "|", { CLASS_VBLANK, "VBLANK" }, { CLASS_CRTC, "CRTC" })
#endif

TRACE_EVENT(drm_imitated,
	TP_PROTO(u32 event_class, const char *text),
	TP_ARGS(event_class, text),
	TP_STRUCT__entry(__field(u32, event_class) __array(char, text, 48)),
	TP_fast_assign(
		__entry->event_class = event_class;
		strscpy(__entry->text, text, sizeof(__entry->text));
	),
	TP_printk("class=" CLASS_FORMAT " said %s", CLASS_TEXT(__entry->event_class), __entry->text)
);
#endif

#include <trace/define_trace.h>
