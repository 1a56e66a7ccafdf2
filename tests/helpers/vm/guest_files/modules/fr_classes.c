// SPDX-License-Identifier: GPL-2.0
#include "speaker.h"
#define CREATE_TRACE_POINTS
#include "classes.h"

static void speak(const char *text)
{
	trace_drm_imitated(CLASS_VBLANK, "a vblank");
	trace_drm_imitated(CLASS_CRTC, text);
}

MODULE_DESCRIPTION("Imitates the drm_trace of 2019");
