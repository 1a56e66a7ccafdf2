/*
 * Chooses the objects whose contents the decoder needs: commands, state and shaders.
 *
 * It looks for two commands by their bit patterns, without decoding. A false match only records
 * one buffer more.
 */
#include "gem.h"

#define ADDRESS_MASK ((1ull << 48) - 1)
#define LONGEST_STATE_BASE_ADDRESS 22 /* dwords */
/* With INTEL_DEBUG=capture-all, render targets are flagged too. */
#define LARGEST_WRITTEN_CAPTURE (64 * KIB)

static bool is_batch_buffer_start(uint32_t header)
{
	return (header & 0xff8000fe) == 0x18800000;
}

static bool is_in_state_base_address(const uint32_t *dwords, size_t at)
{
	for (size_t back = 1; back <= at && back < LONGEST_STATE_BASE_ADDRESS; back++)
		if (dwords[at - back] >> 8 == 0x610100 && back < (dwords[at - back] & 0xff) + 2)
			return true;
	return false;
}

static void record(struct object *object)
{
	if (object->buffer && !object->recorded)
		object->recorded = record_contents(object->buffer);
}

/* Command buffers that have yet to be searched. Each is put in once. */
struct queue {
	uint32_t *indices, count;
};

static void add_commands(struct submission *submission, uint32_t index, struct queue *queue)
{
	if (index != NO_OBJECT && !submission->objects[index].has_commands) {
		submission->objects[index].has_commands = true;
		queue->indices[queue->count++] = index;
	}
}

static uint32_t pinned_object_at(const struct submission *submission, uint64_t address)
{
	for (uint32_t i = 0; i < submission->count; i++) {
		const struct exec_object *entry = &submission->entries[i];
		const struct buffer *buffer = submission->objects[i].buffer;

		if (buffer && entry->flags & OBJECT_PINNED &&
		    ((address - entry->offset) & ADDRESS_MASK) < buffer->size)
			return i;
	}
	return NO_OBJECT;
}

static void follow_addresses(struct submission *submission, uint32_t index, struct queue *queue)
{
	const struct buffer *buffer = submission->objects[index].buffer;
	const uint32_t *dwords = (const uint32_t *)buffer->shadow;
	size_t end = buffer->shadow_used / 4, size = buffer->size / 4;

	for (size_t at = 0; at < end && at + 1 < size; at++) {
		uint64_t address;

		if (!is_batch_buffer_start(dwords[at]))
			continue;
		address = dwords[at + 1];
		if (dwords[at] & 1 && at + 2 < size)
			address |= (uint64_t)dwords[at + 2] << 32;
		add_commands(submission, pinned_object_at(submission, address), queue);
	}
}

/* Records the targets that hold commands, state or crocus's shaders, but not vertex data. */
static void follow_relocations(struct submission *submission, uint32_t index, struct queue *queue)
{
	const struct object *object = &submission->objects[index];
	const uint32_t *dwords = (const uint32_t *)object->buffer->shadow;

	for (uint32_t i = 0; i < submission->entries[index].relocation_count; i++) {
		const struct relocation *relocation = &object->relocations[i];
		size_t at = relocation->offset / 4;

		if (relocation->target_handle == NO_OBJECT || !at || at >= object->buffer->size / 4)
			continue;
		if (is_batch_buffer_start(dwords[at - 1]))
			add_commands(submission, relocation->target_handle, queue);
		else if (is_in_state_base_address(dwords, at))
			record(&submission->objects[relocation->target_handle]);
	}
}

static bool is_state(const struct exec_object *entry, const struct buffer *buffer)
{
	if (entry->relocation_count)
		return true;
	return entry->flags & OBJECT_CAPTURE &&
	       (!(entry->flags & OBJECT_WRITE) || buffer->size <= LARGEST_WRITTEN_CAPTURE);
}

void record_needed_objects(struct submission *submission)
{
	struct queue queue = { allocate_zeroed(submission->count * sizeof(uint32_t)), 0 };

	if (!queue.indices)
		return;
	add_commands(submission, submission->batch, &queue);
	while (queue.count) {
		uint32_t index = queue.indices[--queue.count];

		record(&submission->objects[index]);
		if (submission->objects[index].recorded) {
			follow_addresses(submission, index, &queue);
			follow_relocations(submission, index, &queue);
		}
	}
	free(queue.indices);
	for (uint32_t i = 0; i < submission->count; i++) {
		struct object *object = &submission->objects[i];

		if (object->buffer && is_state(&submission->entries[i], object->buffer))
			record(object);
	}
	if (!submission->objects[submission->batch].recorded)
		NOTE_ONCE("Some batches are not recorded: this process did not make and fill them.");
}
