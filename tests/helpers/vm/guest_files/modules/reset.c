// SPDX-License-Identifier: GPL-2.0
/* amdgpu as in Linux 6.12: it publishes its dump before it resets the GPU, and every read of the
 * dump touches registers. */
#include <linux/devcoredump.h>
#include <linux/module.h>

#include "fr_test.h"

static bool is_usable = true;
/* The reads that would have touched a GPU that is resetting or dead. */
static int harmful_reads;
module_param(harmful_reads, int, 0644);

static ssize_t read_registers(char *buffer, loff_t offset, size_t count, void *data, size_t size)
{
	if (!READ_ONCE(is_usable))
		harmful_reads++;
	if (offset >= size)
		return 0;
	count = min_t(size_t, count, size - offset);
	fr_fill_dump(buffer, offset, count);
	return count;
}

int fr_begin_reset(char *size)
{
	WRITE_ONCE(is_usable, false);
	amdgpu_err("ring gfx_0.0.0 timeout, signaled seq=411, emitted seq=413");
	dev_coredumpm(fr_gpu, THIS_MODULE, NULL, simple_strtoul(size, NULL, 0), GFP_KERNEL,
		      read_registers, fr_free_nothing);
	amdgpu_err("GPU reset begin!");
	return 0;
}

/* The argument is "succeeded!" or "failed". */
int fr_end_reset(char *result)
{
	WRITE_ONCE(is_usable, result[0] == 's');
	amdgpu_err("GPU reset(1) %s", result);
	return 0;
}
