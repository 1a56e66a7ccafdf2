// SPDX-License-Identifier: GPL-2.0
/* The same, with a format file that does not name the classes. */
#define CLASS_FORMAT "%#x"
#define CLASS_TEXT(class) class
#include "fr_classes.c"
