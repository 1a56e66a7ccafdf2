// SPDX-License-Identifier: GPL-2.0
#define FORMAT "tenant a %s %s\n"
#include "tenant.h"
