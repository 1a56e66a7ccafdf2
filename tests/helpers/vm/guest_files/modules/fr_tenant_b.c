// SPDX-License-Identifier: GPL-2.0
#define FORMAT "tenant b %s %p\n"
#include "tenant.h"
