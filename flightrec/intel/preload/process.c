/* Announces the process and its devices in the log, and gives objects their numbers. */
#include "log.h"

#include <fcntl.h>

struct numbering last;

static uint32_t current_generation;

static void put_command_line(void)
{
	int fd = open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
	char chunk[1024], final = 0;
	ssize_t size;

	if (fd < 0) {
		put(program_invocation_name, strlen(program_invocation_name) + 1);
		return;
	}
	while (body_size() < MIB && (size = read(fd, chunk, sizeof(chunk))) > 0) {
		put(chunk, size);
		final = chunk[size - 1];
	}
	if (final)
		put("", 1);
	close(fd);
}

void announce_process(void)
{
	current_generation++;
	last = (struct numbering){ 0 };
	begin_block("PROC");
	put32(settings.method);
	put_command_line();
	end_block();
}

uint32_t generation(void)
{
	return current_generation;
}

bool is_announced(const struct identity *identity)
{
	return identity->generation == current_generation;
}

void assign_number(struct identity *identity, uint32_t *last_number)
{
	*identity = (struct identity){ ++*last_number, current_generation };
}

uint32_t device_number(struct device *device)
{
	if (!is_announced(&device->identity)) {
		assign_number(&device->identity, &last.device);
		begin_block("DEVI");
		put32(device->identity.number);
		put32(device->pci_id);
		end_block();
	}
	return device->identity.number;
}
