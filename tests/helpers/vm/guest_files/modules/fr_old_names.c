// SPDX-License-Identifier: GPL-2.0
/* Stands in for the debug functions of Linux 5.x, whose category is a mask and not a bit
 * number. Writing to the `speak` parameter calls them. */
#include <linux/device.h>
#include <linux/module.h>

#define KMS 0x04
#define VBL 0x20

__attribute__((noipa)) void drm_dev_dbg(const struct device *device, int category, const char *format, ...)
{
	barrier();
}

__attribute__((noipa)) void __drm_dbg(int category, const char *format, ...)
{
	barrier();
}

static int speak(const char *unused, const struct kernel_param *parameter)
{
	drm_dev_dbg(NULL, KMS, "old %s %d %d %d %d %d %d\n", "device", 1, 2, 3, 4, 5, 6);
	drm_dev_dbg(NULL, VBL, "old and masked\n");
	__drm_dbg(KMS, "old %s %d %d %d %d %d %d\n", "plain", 1, 2, 3, 4, 5, 6);
	__drm_dbg(VBL, "old and masked\n");
	return 0;
}

module_param_call(speak, speak, NULL, NULL, 0200);
MODULE_DESCRIPTION("The debug functions of Linux 5.x");
MODULE_LICENSE("GPL");
