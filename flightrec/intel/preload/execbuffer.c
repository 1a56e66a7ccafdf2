/*
 * Logs a submission. Contents are written before it, in case it freezes the machine. EXEC is
 * written after it, when the result and the addresses are known.
 */
#include "wrappers.h"

/* No more fit in a block. */
#define MAX_ELEMENTS (MAX_BODY / 20)

static void release(struct submission *submission)
{
	for (uint32_t i = 0; submission->objects && i < submission->count; i++)
		free(submission->objects[i].relocations);
	free(submission->objects);
	free(submission->entries);
}

static bool copy_entries(struct submission *submission)
{
	return copy_from_program(submission->entries, submission->request.buffers_ptr,
				 submission->count * sizeof(struct exec_object));
}

static void find_buffers(struct submission *submission, struct device *device)
{
	for (uint32_t i = 0; i < submission->count; i++) {
		struct buffer *buffer = find_buffer(device, submission->entries[i].handle);

		submission->objects[i].buffer = buffer;
		if (buffer) {
			buffer->index = i;
			buffer_number(buffer);
		}
	}
}

static uint32_t target_index(const struct submission *submission, struct device *device,
			     uint32_t target)
{
	const struct buffer *buffer;

	if (submission->request.flags & EXEC_HANDLE_LUT)
		return target < submission->count ? target : NO_OBJECT;
	buffer = find_buffer(device, target);
	if (buffer && buffer->index < submission->count &&
	    submission->objects[buffer->index].buffer == buffer)
		return buffer->index;
	for (uint32_t i = 0; i < submission->count; i++)
		if (submission->entries[i].handle == target)
			return i;
	return NO_OBJECT;
}

static bool copy_relocations(struct submission *submission, struct device *device, uint32_t index)
{
	const struct exec_object *entry = &submission->entries[index];
	size_t count = entry->relocation_count, size = count * sizeof(struct relocation);
	struct relocation *relocations;

	if (!count)
		return true;
	if (count > MAX_ELEMENTS)
		return false;
	relocations = submission->objects[index].relocations = allocate_zeroed(size);
	if (!relocations || !copy_from_program(relocations, entry->relocs_ptr, size))
		return false;
	for (size_t i = 0; i < count; i++)
		relocations[i].target_handle =
			target_index(submission, device, relocations[i].target_handle);
	return true;
}

static bool copy_request(struct submission *submission, struct device *device, void *argument)
{
	struct execbuffer *request = &submission->request;

	if (!copy_from_program(request, (uintptr_t)argument, sizeof(*request)) ||
	    !request->buffer_count || request->buffer_count > MAX_ELEMENTS)
		return false;
	submission->count = request->buffer_count;
	submission->batch = request->flags & EXEC_BATCH_FIRST ? 0 : submission->count - 1;
	submission->entries = allocate_zeroed(submission->count * sizeof(struct exec_object));
	submission->objects = allocate_zeroed(submission->count * sizeof(struct object));
	if (!submission->entries || !submission->objects || !copy_entries(submission))
		return false;
	find_buffers(submission, device);
	for (uint32_t i = 0; i < submission->count; i++)
		if (!copy_relocations(submission, device, i))
			return false;
	return true;
}

static void put_objects(const struct submission *submission)
{
	const struct exec_object *entries = POINTER(submission->request.buffers_ptr);
	size_t start = begin_inner_block("OBJS");

	for (uint32_t i = 0; i < submission->count; i++) {
		const struct object *object = &submission->objects[i];

		put32(object->buffer ? object->buffer->identity.number : 0);
		put32(object->buffer && object->recorded);
		put64(entries[i].offset); /* The kernel has just updated the program's copy. */
		put64(submission->entries[i].flags);
	}
	end_inner_block(start);
}

static void put_relocations(const struct submission *submission)
{
	size_t start = begin_inner_block("RELO");

	for (uint32_t holder = 0; holder < submission->count; holder++) {
		for (uint32_t i = 0; i < submission->entries[holder].relocation_count; i++) {
			const struct relocation *relocation = &submission->objects[holder].relocations[i];

			if (relocation->target_handle == NO_OBJECT)
				continue;
			put32(holder);
			put32(relocation->target_handle);
			put64(relocation->offset);
			put32(relocation->delta);
		}
	}
	end_inner_block(start);
}

static bool record_before(struct submission *submission, int fd, void *argument)
{
	struct device *device = find_device(fd);

	if (!device)
		return false;
	if (!copy_request(submission, device, argument)) {
		note("A submission is left out: its objects or relocations cannot be read.");
		return false;
	}
	record_needed_objects(submission);
	return true;
}

static void record_after(struct submission *submission, int fd, int error)
{
	const struct execbuffer *request = &submission->request;
	struct device *device = find_device(fd);
	uint32_t context;

	if (!device)
		return;
	/* Another thread may have closed some while the lock was free. */
	find_buffers(submission, device);
	context = context_number(device, request->rsvd1);
	begin_block("EXEC");
	put32(context);
	put32(error);
	put64(request->flags);
	put32(submission->batch);
	put32(request->batch_start_offset);
	put32(request->batch_len);
	put_objects(submission);
	put_relocations(submission);
	scan_put_spans(submission);
	end_block();
	scan_submitted(submission);
}

int submit(int fd, unsigned long request, void *argument)
{
	struct submission submission = { 0 };
	bool recorded = false;
	int result, error;

	if (!begin_submission())
		return next_ioctl(fd, request, argument);
	if (enter()) {
		recorded = record_before(&submission, fd, argument);
		leave();
	}
	/* To another driver the number may mean a wait. */
	if (!recorded)
		end_submission();
	result = next_ioctl(fd, request, argument);
	error = errno;
	if (recorded) {
		/* After these two the driver tries again. */
		if (!(result && (error == EINTR || error == EAGAIN)) && enter()) {
			record_after(&submission, fd, result ? error : 0);
			leave();
		}
		end_submission();
	}
	release(&submission);
	errno = error;
	return result;
}
