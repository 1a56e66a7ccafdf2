/* SPDX-License-Identifier: GPL-2.0 */
/* Two modules that differ only in one format, so that one loaded after the other is likely
 * to have its call site at the same addresses. */
#include <drm/drm_print.h>
#include <linux/module.h>

static noinline void speak(void)
{
	DRM_DEBUG_KMS(FORMAT, "text", "text");
	/* No tail call, which would make the caller someone else. */
	barrier();
}

static int __init tenant_init(void)
{
	speak();
	return 0;
}

static void __exit tenant_exit(void)
{
}

module_init(tenant_init);
module_exit(tenant_exit);
MODULE_DESCRIPTION("Says one thing and can be unloaded");
MODULE_LICENSE("GPL");
