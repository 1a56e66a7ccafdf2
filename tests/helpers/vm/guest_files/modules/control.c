// SPDX-License-Identifier: GPL-2.0
/* Makes a guest's kernel speak and misbehave: echo "COMMAND ARGUMENT" > /dev/fr_test */
#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/pci.h>
#include <linux/slab.h>

#include "fr_test.h"

struct device *fr_gpu, *fr_other;

static const struct {
	const char *name;
	int (*run)(char *argument);
} commands[] = {
	{ "formats", fr_formats },
	{ "limits", fr_limits },
	{ "error", fr_error },
	{ "say", fr_say },
	{ "burst", fr_burst },
	{ "aux", fr_aux },
	{ "routine", fr_routine },
	{ "checked", fr_checked },
	{ "interrupted", fr_interrupted },
	{ "time-trace-printk", fr_time_trace_printk },
	{ "log", fr_log },
	{ "uevent", fr_uevent },
	{ "gpu-dump", fr_gpu_dump },
	{ "other-dump", fr_other_dump },
	{ "file-dump", fr_file_dump },
	{ "broken-dump", fr_broken_dump },
	{ "error-state", fr_error_state },
	{ "hang", fr_hang },
	{ "begin-reset", fr_begin_reset },
	{ "end-reset", fr_end_reset },
	{ "signal-fence", fr_signal_fence },
	{ "mst-wait", fr_mst_wait },
	{ "oops", fr_oops },
	{ "job", fr_job },
	{ "time-jobs", fr_time_jobs },
	{ "game-jobs", fr_game_jobs },
	{ "end-jobs", fr_end_jobs },
	{ "i915-requests", fr_i915_requests },
};

static ssize_t run_command(struct file *file, const char __user *text, size_t size, loff_t *position)
{
	char *line = memdup_user_nul(text, size), *argument = line, *name;
	int result = -EINVAL;

	if (IS_ERR(line))
		return PTR_ERR(line);
	name = strsep(&argument, " \n");
	for (int i = 0; i < ARRAY_SIZE(commands); i++)
		if (!strcmp(name, commands[i].name))
			result = commands[i].run(argument ? strim(argument) : "");
	kfree(line);
	return result ?: size;
}

static const struct file_operations operations = {
	.owner = THIS_MODULE,
	.write = run_command,
	.unlocked_ioctl = fr_new_fence,
};
static struct miscdevice control = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "fr_test",
	.fops = &operations,
};

static int __init fr_test_init(void)
{
	struct pci_dev *gpu = pci_get_device(PCI_VENDOR_ID_REDHAT_QUMRANET, 0x1050, NULL);
	int error;

	if (!gpu)
		return -ENODEV;
	fr_gpu = &gpu->dev;
	error = misc_register(&control);
	fr_other = control.this_device;
	return error;
}

static void __exit fr_test_exit(void)
{
	fr_signal_fence(NULL);
	fr_end_jobs(NULL);
	fr_hang_exit();
	misc_deregister(&control);
	put_device(fr_gpu);
}

module_init(fr_test_init);
module_exit(fr_test_exit);
MODULE_DESCRIPTION("Messages and hangs for flightrec's tests");
MODULE_LICENSE("GPL");
