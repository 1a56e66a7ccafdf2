// SPDX-License-Identifier: GPL-2.0
/* Debug messages in quantity. */
#include <drm/drm_print.h>
#include <linux/delay.h>
#include <linux/jiffies.h>
#include <linux/random.h>
#include <linux/sched/signal.h>
#include <linux/smp.h>

#include "fr_test.h"

static unsigned int number(const char *text)
{
	return simple_strtoul(text, NULL, 0);
}

/* With a kernel log line on either side, to check the clocks by. */
int fr_say(char *text)
{
	pr_info("before %s\n", text);
	udelay(50);
	DRM_DEV_DEBUG_KMS(fr_gpu, "said %s\n", text);
	udelay(50);
	pr_info("after %s\n", text);
	return 0;
}

/* As a DisplayPort link training does. */
int fr_burst(char *count)
{
	static const u8 payload[16] = { 0x77, 0x77, 0x81 };

	for (unsigned int i = 0; i < number(count); i++)
		drm_dev_dbg(fr_gpu, DRM_UT_DP, "%s: burst %u AUX -> (ret=%3d) %*ph\n",
			    "AUX B/DDI B/PHY B", i, 16, 16, payload);
	return 0;
}

/* As a compositor's commits do, only faster. */
int fr_routine(char *count)
{
	unsigned int total = number(count);

	for (unsigned int i = 0; i < total; i += 4) {
		DRM_DEBUG_ATOMIC("routine %u allocated %p\n", i, count);
		DRM_DEBUG_ATOMIC("routine %u added [PLANE:%d:%s]\n", i + 1, 31, "plane-0");
		DRM_DEBUG_ATOMIC("routine %u checking %p\n", i + 2, count);
		DRM_DEBUG_ATOMIC("routine %u freeing\n", i + 3);
		cond_resched();
	}
	return 0;
}

/* Lines of many lengths, every part of which follows from the first number. */
static noinline void say_checked(u32 n)
{
	char letters[40] = {};

	memset(letters, 'a' + n % 26, n % sizeof(letters));
	DRM_DEBUG_KMS("checked %u [%s] %llu %u\n", n, letters, (u64)n * n, ~n);
	/* No tail call, which would make the caller someone else. */
	barrier();
}

int fr_checked(char *milliseconds)
{
	unsigned long end = jiffies + msecs_to_jiffies(number(milliseconds));

	for (u32 n = get_random_u32(); time_before(jiffies, end); n++) {
		say_checked(n);
		if (fatal_signal_pending(current))
			break;
		cond_resched();
	}
	return 0;
}

static void say_in_interrupt(void *unused)
{
	DRM_DEBUG_KMS("from an interrupt\n");
}

/* Makes the other CPU speak from interrupts. One that lands inside a probe is skipped. */
int fr_interrupted(char *count)
{
	for (unsigned int i = 0; i < number(count); i++) {
		smp_call_function(say_in_interrupt, NULL, true);
		cond_resched();
	}
	return 0;
}
