// SPDX-License-Identifier: GPL-2.0
/* A DisplayPort transfer, logged as the DRM helpers log one. */
#include <drm/drm_print.h>
#include <linux/kernel.h>
#include <linux/string.h>
#if __has_include(<linux/hex.h>)
#include <linux/hex.h>
#endif

#include "fr_test.h"

/* Takes "ADDRESS BYTES", both in hex, with up to 16 bytes and no spaces among them. */
int fr_aux(char *transfer)
{
	char *digits;
	unsigned int address = simple_strtoul(transfer, &digits, 16);
	u8 payload[16];
	int length;

	digits = skip_spaces(digits);
	length = strlen(digits) / 2;
	if (!length || length > sizeof(payload) || hex2bin(payload, digits, length))
		return -EINVAL;
	drm_dev_dbg(fr_gpu, DRM_UT_DP, "%s: 0x%05x AUX %s (ret=%3d) %*ph\n", "AUX B/DDI B/PHY B",
		    address, "->", length, length, payload);
	return 0;
}
