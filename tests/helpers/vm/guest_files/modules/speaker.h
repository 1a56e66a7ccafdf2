/* SPDX-License-Identifier: GPL-2.0 */
/* Gives a stand-in module the parameters `say` (a text) and `routine` (a count), as the test
 * module's commands of those names. Both call the module's speak(). */
#include <linux/module.h>

static void speak(const char *text);

static int set_say(const char *value, const struct kernel_param *parameter)
{
	char text[48];

	strscpy(text, value, sizeof(text));
	speak(strim(text));
	return 0;
}

static int set_routine(const char *value, const struct kernel_param *parameter)
{
	char text[24];

	for (unsigned int i = 0; i < simple_strtoul(value, NULL, 0); i++) {
		snprintf(text, sizeof(text), "routine %u", i);
		speak(text);
	}
	return 0;
}

module_param_call(say, set_say, NULL, NULL, 0200);
module_param_call(routine, set_routine, NULL, NULL, 0200);
MODULE_LICENSE("GPL");
