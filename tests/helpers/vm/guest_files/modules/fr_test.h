/* SPDX-License-Identifier: GPL-2.0 */
#pragma once
#include <linux/device.h>
#include <linux/fs.h>

/* The virtio GPU, on whose behalf everything is said. */
extern struct device *fr_gpu;
/* A device that is no GPU. */
extern struct device *fr_other;

#define amdgpu_err(format, ...) \
	pr_err("amdgpu %s: amdgpu: " format "\n", dev_name(fr_gpu), ##__VA_ARGS__)

int fr_formats(char *unused);
int fr_limits(char *unused);
int fr_error(char *text);
int fr_say(char *text);
int fr_burst(char *count);
int fr_aux(char *transfer);
int fr_routine(char *count);
int fr_checked(char *milliseconds);
int fr_interrupted(char *count);
int fr_time_trace_printk(char *count);

int fr_log(char *line);
int fr_uevent(char *variables);
int fr_gpu_dump(char *size);
int fr_other_dump(char *size);
int fr_file_dump(char *path);
int fr_broken_dump(char *size);
int fr_error_state(char *text);
int fr_hang(char *unused);
void fr_hang_exit(void);
void fr_fill_dump(u8 *buffer, size_t offset, size_t size);
void fr_free_nothing(void *data);

int fr_begin_reset(char *size);
int fr_end_reset(char *result);

int fr_oops(char *where);

int fr_signal_fence(char *unused);
int fr_mst_wait(char *seconds);
long fr_new_fence(struct file *file, unsigned int command, unsigned long number);

int fr_job(char *milliseconds_and_buffer);
int fr_time_jobs(char *count);
int fr_end_jobs(char *unused);
int fr_game_jobs(char *count);

int fr_i915_requests(char *offsets);
