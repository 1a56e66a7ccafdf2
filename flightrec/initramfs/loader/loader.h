/* SPDX-License-Identifier: MIT */
#pragma once
#include <stddef.h>
#include <stdint.h>

/* Returns a file's bytes and a NUL, or NULL with errno set. */
void *read_whole(const char *path, size_t *size);

/* Indexes the types of the kernel and of DRM's module. Without them, every search gives 0. */
void read_btf(void);
uint32_t id_of_function(const char *name);
uint32_t id_of_structure(const char *name);
uint32_t offset_of_member(const char *structure, const char *member);
