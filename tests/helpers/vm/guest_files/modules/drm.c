// SPDX-License-Identifier: GPL-2.0
/* An imitation of ChromeOS's drm_trace. Only a module named drm can have its parameter, so
 * this loads in place of the real one. */
#include "speaker.h"
#include "trace_instance.h"

#define KMS 0x4

static unsigned int trace = 0x106;
module_param(trace, uint, 0600);

static struct trace_array *instance;

static void speak(const char *text)
{
	if (trace & KMS)
		drm_trace_printf(instance, speak, "said %s\n", text);
}

static int __init stand_in_init(void)
{
	instance = open_instance("drm");
	return instance ? 0 : -ENOMEM;
}

static void __exit stand_in_exit(void)
{
	close_instance(instance);
}

module_init(stand_in_init);
module_exit(stand_in_exit);
MODULE_DESCRIPTION("Imitates the drm_trace of ChromeOS");
