// SPDX-License-Identifier: GPL-2.0
/* Has amdgpu's name, and like it speaks through pr_debug(). */
#include "speaker.h"

static void speak(const char *text)
{
	pr_debug("first site: %s\n", text);
	pr_debug("second site: %s\n", text);
}

MODULE_DESCRIPTION("Imitates amdgpu's dynamic debug");
