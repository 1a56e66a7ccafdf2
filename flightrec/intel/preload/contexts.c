/* Follows hardware contexts and their engines. */
#include "gem.h"

/* The kernel's own limits. */
#define MAX_ENGINES 64
#define MAX_EXTENSIONS 512

struct context {
	struct context *next;
	struct identity identity;
	uint32_t id, engine_count;
	struct engine engines[MAX_ENGINES];
};

static struct context **link_to(struct device *device, uint32_t id)
{
	struct context **link = &device->contexts;

	while (*link && (*link)->id != id)
		link = &(*link)->next;
	return link;
}

/* Context 0 is never created, and others may have come with the file from another process. */
static struct context *find_or_add(struct device *device, uint32_t id)
{
	struct context **link = link_to(device, id);

	if (!*link && (*link = allocate_zeroed(sizeof(**link))))
		(*link)->id = id;
	return *link;
}

static void announce(struct device *device, struct context *context)
{
	uint32_t owner = device_number(device);

	if (!is_announced(&context->identity))
		assign_number(&context->identity, &last.context);
	begin_block("CTXT");
	put32(context->identity.number);
	put32(owner);
	put32(context->id);
	put32(context->engine_count);
	put(context->engines, context->engine_count * sizeof(struct engine));
	end_block();
}

/* A virtual engine fills a gap in the map. Its members are of one class, so the first will do. */
static void fill_in_virtual_engines(struct context *context, uint64_t next)
{
	struct load_balance extension; /* The parallel one begins alike. */

	for (int i = 0; next && i < MAX_EXTENSIONS; i++, next = extension.base.next_extension) {
		size_t members;

		if (!copy_from_program(&extension, next, sizeof(extension)))
			return;
		if (extension.base.name == ENGINES_EXT_LOAD_BALANCE)
			members = offsetof(struct load_balance, engines);
		else if (extension.base.name == ENGINES_EXT_PARALLEL_SUBMIT)
			members = offsetof(struct parallel_submit, engines);
		else
			continue;
		if (extension.engine_index < context->engine_count)
			copy_from_program(&context->engines[extension.engine_index], next + members,
					  sizeof(struct engine));
	}
}

static void set_engines(struct context *context, const struct context_param *param)
{
	struct context_engines map;
	size_t size = param->size - sizeof(map);

	context->engine_count = 0;
	if (param->size < sizeof(map) || size > sizeof(context->engines) ||
	    !copy_from_program(&map, param->value, sizeof(map)) ||
	    !copy_from_program(context->engines, param->value + sizeof(map), size))
		return;
	context->engine_count = size / sizeof(struct engine);
	fill_in_virtual_engines(context, map.extensions);
}

void context_created(struct device *device, const struct context_create *create)
{
	uint64_t next = create->flags & CONTEXT_USE_EXTENSIONS ? create->extensions : 0;
	struct context_setparam_extension extension;
	struct context *context;

	forget_context(device, create->ctx_id);
	context = find_or_add(device, create->ctx_id);
	if (!context)
		return;
	for (int i = 0; next && i < MAX_EXTENSIONS; i++, next = extension.base.next_extension) {
		if (!copy_from_program(&extension, next, sizeof(extension)))
			break;
		if (extension.base.name == CONTEXT_EXT_SETPARAM &&
		    extension.param.param == CONTEXT_ENGINES)
			set_engines(context, &extension.param);
	}
	announce(device, context);
}

void context_changed(struct device *device, const struct context_param *param)
{
	struct context *context;

	if (param->param == CONTEXT_ENGINES && (context = find_or_add(device, param->ctx_id))) {
		set_engines(context, param);
		announce(device, context);
	}
}

void forget_context(struct device *device, uint32_t id)
{
	struct context **link = link_to(device, id), *context = *link;

	if (!context)
		return;
	if (is_announced(&context->identity)) {
		begin_block("CTXD");
		put32(context->identity.number);
		end_block();
	}
	*link = context->next;
	free(context);
}

void forget_contexts(struct device *device)
{
	while (device->contexts)
		forget_context(device, device->contexts->id);
}

uint32_t context_number(struct device *device, uint32_t id)
{
	struct context *context = find_or_add(device, id);

	if (!context)
		return 0;
	if (!is_announced(&context->identity))
		announce(device, context);
	return context->identity.number;
}
