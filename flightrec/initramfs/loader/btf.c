/* SPDX-License-Identifier: MIT */
/* Finds structures and functions in the kernel's BTF (Documentation/bpf/btf.rst). */
#include <linux/btf.h>
#include <stdlib.h>
#include <string.h>

#include "loader.h"

struct index {
	struct entry {
		const struct btf_type *type;
		uint32_t id;
	} *entries;
	size_t count;
};

static struct index structures, functions;
/* A module's strings continue the kernel's offsets, and its types continue the kernel's IDs. */
static const char *kernel_strings, *module_strings;
static uint32_t kernel_string_bytes, last_id;

static const char *string_at(uint32_t at)
{
	return at < kernel_string_bytes ? kernel_strings + at
					: module_strings + (at - kernel_string_bytes);
}

static size_t bytes_after(const struct btf_type *type)
{
	switch (BTF_INFO_KIND(type->info)) {
	case BTF_KIND_INT:
	case BTF_KIND_VAR:
	case BTF_KIND_DECL_TAG:
		return 4;
	case BTF_KIND_ARRAY:
		return 12;
	case BTF_KIND_ENUM:
	case BTF_KIND_FUNC_PROTO:
		return 8 * BTF_INFO_VLEN(type->info);
	case BTF_KIND_STRUCT:
	case BTF_KIND_UNION:
	case BTF_KIND_DATASEC:
	case BTF_KIND_ENUM64:
		return 12 * BTF_INFO_VLEN(type->info);
	}
	return 0;
}

static void make_room(struct index *index, size_t more)
{
	index->entries = realloc(index->entries, (index->count + more) * sizeof(struct entry));
	if (!index->entries)
		abort();
}

/* Returns the file's strings, or NULL if it is not there. */
static const char *add_file(const char *path, uint32_t *string_bytes)
{
	size_t size;
	const struct btf_header *header = read_whole(path, &size);

	if (!header || size < sizeof(*header))
		return NULL;

	const char *body = (const char *)header + header->hdr_len;
	const char *at = body + header->type_off, *end = at + header->type_len;

	make_room(&structures, header->type_len / sizeof(struct btf_type) + 1);
	make_room(&functions, header->type_len / sizeof(struct btf_type) + 1);
	while (at < end) {
		struct entry entry = { (const struct btf_type *)at, ++last_id };

		if (BTF_INFO_KIND(entry.type->info) == BTF_KIND_STRUCT)
			structures.entries[structures.count++] = entry;
		else if (BTF_INFO_KIND(entry.type->info) == BTF_KIND_FUNC)
			functions.entries[functions.count++] = entry;
		at += sizeof(struct btf_type) + bytes_after(entry.type);
	}
	*string_bytes = header->str_len;
	return body + header->str_off;
}

void read_btf(void)
{
	uint32_t unused;

	kernel_strings = add_file("/sys/kernel/btf/vmlinux", &kernel_string_bytes);
	if (kernel_strings)
		module_strings = add_file("/sys/kernel/btf/drm", &unused);
}

static uint32_t id_in(const struct index *index, const char *name)
{
	for (size_t i = 0; i < index->count; i++)
		if (!strcmp(string_at(index->entries[i].type->name_off), name))
			return index->entries[i].id;
	return 0;
}

uint32_t id_of_function(const char *name)
{
	return id_in(&functions, name);
}

uint32_t id_of_structure(const char *name)
{
	return id_in(&structures, name);
}

/* Several structures can have one name. The first that has the member counts. */
uint32_t offset_of_member(const char *structure, const char *member)
{
	for (size_t i = 0; i < structures.count; i++) {
		const struct btf_type *type = structures.entries[i].type;
		const struct btf_member *members = (const struct btf_member *)(type + 1);

		if (strcmp(string_at(type->name_off), structure))
			continue;
		for (size_t m = 0; m < BTF_INFO_VLEN(type->info); m++)
			if (!strcmp(string_at(members[m].name_off), member))
				return BTF_MEMBER_BIT_OFFSET(members[m].offset) / 8;
	}
	return 0;
}
