/* SPDX-License-Identifier: MIT */
/* Reads whole files, for the plan and for BTF. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "loader.h"

void *read_whole(const char *path, size_t *size)
{
	FILE *file = fopen(path, "re");
	struct stat status;
	char *bytes = file && !fstat(fileno(file), &status) ? calloc(1, status.st_size + 1) : NULL;

	if (bytes)
		*size = fread(bytes, 1, status.st_size, file);
	if (file)
		fclose(file);
	return bytes;
}
