/* SPDX-License-Identifier: GPL-2.0 */
/* Prints into a trace instance, in the manner of ChromeOS's drm_trace. */
#include <linux/trace.h>

static struct trace_array *open_instance(const char *name)
{
#ifdef HAS_INSTANCE_SYSTEMS
	struct trace_array *instance = trace_array_get_by_name(name, NULL);
#else
	struct trace_array *instance = trace_array_get_by_name(name);
#endif

	if (instance)
		trace_array_init_printk(instance);
	return instance;
}

static void close_instance(struct trace_array *instance)
{
	trace_array_put(instance);
	trace_array_destroy(instance);
}

static __attribute__((noipa)) void drm_trace_printf(struct trace_array *instance, void *caller,
						    const char *format, ...)
{
	va_list arguments;
	struct va_format message = { format, &arguments };

	va_start(arguments, format);
	trace_array_printk(instance, _THIS_IP_, "[drm:%ps] %pV", caller, &message);
	va_end(arguments);
}
