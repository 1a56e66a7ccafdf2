// SPDX-License-Identifier: GPL-2.0
/* Makes the kernel fail, in DRM's own code or outside it. */
#include <drm/drm_modes.h>

#include "fr_test.h"

int fr_oops(char *where)
{
	int *volatile nowhere = NULL;

	if (!strcmp(where, "in DRM"))
		return drm_mode_vrefresh((void *)nowhere) + 1;
	return *nowhere + 1;
}
