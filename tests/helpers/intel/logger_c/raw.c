/*
 * raw SCENARIO
 *
 * Submits by hand what Mesa does not. Each batch starts with a dword that tells it apart.
 */
#include <errno.h>
#include <fcntl.h>
#include <flightrec_intel.h>
#include <i915_drm.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "require.h"

#define PAGE 4096
#define CALL(fd, name, argument) REQUIRE(!ioctl(fd, DRM_IOCTL_##name, argument))

struct buffer {
	uint32_t handle, *dwords;
};

static const struct flightrec_intel *marks;
static int card;

static int open_card(void)
{
	return open("/dev/dri/renderD128", O_RDWR);
}

static struct buffer map(int fd, uint32_t handle, size_t size)
{
	struct drm_i915_gem_mmap_offset request = { .handle = handle, .flags = I915_MMAP_OFFSET_WB };

	CALL(fd, I915_GEM_MMAP_OFFSET, &request);
	return (struct buffer){
		handle, mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, request.offset)
	};
}

static struct buffer create(int fd, uint32_t first_dword)
{
	struct drm_i915_gem_create request = { .size = PAGE };
	struct buffer buffer;

	CALL(fd, I915_GEM_CREATE, &request);
	buffer = map(fd, request.handle, PAGE);
	buffer.dwords[0] = first_dword;
	return buffer;
}

static int submit_all(int fd, struct drm_i915_gem_exec_object2 *objects, int count, int context)
{
	struct drm_i915_gem_execbuffer2 request = {
		.buffers_ptr = (uintptr_t)objects, .buffer_count = count, .rsvd1 = context
	};

	return ioctl(fd, DRM_IOCTL_I915_GEM_EXECBUFFER2_WR, &request);
}

static void submit(int fd, struct buffer batch)
{
	errno = EDOM;
	REQUIRE(!submit_all(fd, &(struct drm_i915_gem_exec_object2){ .handle = batch.handle }, 1, 0));
	REQUIRE(errno == EDOM);
}

static void handles(void)
{
	int other = open_card();
	struct buffer first = create(card, 1), second = create(other, 2);

	REQUIRE(first.handle == second.handle);
	submit(dup(card), first);
	submit(other, second);
	CALL(card, GEM_CLOSE, &(struct drm_gem_close){ .handle = first.handle });
	second = create(card, 3);
	REQUIRE(first.handle == second.handle);
	submit(card, second);
	second.dwords[512] = 4;
	submit(card, second);
	submit(card, second);
}

static void relocations(void)
{
	struct buffer shaders = create(card, 1), vertices = create(card, 2), next = create(card, 3);
	struct buffer batch = create(card, 0x61010008);
	struct drm_i915_gem_relocation_entry entries[] = {
		{ .target_handle = shaders.handle, .offset = 20, .delta = 1 },
		{ .target_handle = vertices.handle, .offset = 48 },
		{ .target_handle = next.handle, .offset = 64, .delta = 8 },
	};
	struct drm_i915_gem_exec_object2 objects[] = {
		{ .handle = next.handle }, { .handle = vertices.handle }, { .handle = shaders.handle },
		{ .handle = batch.handle, .relocation_count = 3, .relocs_ptr = (uintptr_t)entries },
	};

	batch.dwords[15] = 0x18800101;
	REQUIRE(!submit_all(card, objects, 4, 0));
}

static void chain(void)
{
	static uint32_t memory[PAGE / 4] __attribute__((aligned(PAGE))) = { 0x18800101, 0x30000 };
	struct drm_i915_gem_userptr user = { .user_ptr = (uintptr_t)memory, .user_size = PAGE };
	struct buffer batch = create(card, 0x18800101), texture = create(card, 2);

	CALL(card, I915_GEM_USERPTR, &user);
	struct drm_i915_gem_exec_object2 objects[] = {
		{ .handle = user.handle, .offset = 0x10000, .flags = EXEC_OBJECT_PINNED },
		{ .handle = texture.handle, .offset = 0x20000, .flags = EXEC_OBJECT_PINNED },
		{ .handle = batch.handle, .offset = 0x30000, .flags = EXEC_OBJECT_PINNED },
	};
	batch.dwords[1] = 0x10000;
	REQUIRE(!submit_all(card, objects, 3, 0));
}

static void contexts(void)
{
	I915_DEFINE_CONTEXT_PARAM_ENGINES(map, 2) = { .engines = { { 0, 0 }, { 1, 0 } } };
	struct drm_i915_gem_context_create_ext_setparam extension = {
		.param = { .param = I915_CONTEXT_PARAM_ENGINES, .size = sizeof(map), .value = (uintptr_t)&map }
	};
	struct drm_i915_gem_context_create_ext request = {
		.flags = I915_CONTEXT_CREATE_FLAGS_USE_EXTENSIONS, .extensions = (uintptr_t)&extension
	};
	struct drm_i915_gem_exec_object2 object = { .handle = create(card, 1).handle };

	CALL(card, I915_GEM_CONTEXT_CREATE_EXT, &request);
	map.engines[1].engine_class = 2;
	extension.param.ctx_id = request.ctx_id;
	CALL(card, I915_GEM_CONTEXT_SETPARAM, &extension.param);
	CALL(card, I915_GEM_CONTEXT_DESTROY, &(struct drm_i915_gem_context_destroy){ .ctx_id = request.ctx_id });
	REQUIRE(submit_all(card, &object, 1, request.ctx_id) == -1 && errno == ENOENT);
}

static void advise(uint32_t handle, uint32_t advice)
{
	CALL(card, I915_GEM_MADVISE, (&(struct drm_i915_gem_madvise){ .handle = handle, .madv = advice }));
}

/* A batch that comes from the cache, is mapped only then, and is submitted inside a call. */
static void cached(void)
{
	struct drm_i915_gem_create create = { .size = 16 * PAGE };
	struct buffer batch;

	CALL(card, I915_GEM_CREATE, &create);
	for (int round = 0; round < 2; round++) {
		advise(create.handle, I915_MADV_DONTNEED);
		advise(create.handle, I915_MADV_WILLNEED);
		if (!round)
			batch = map(card, create.handle, create.size);
		batch.dwords[0] = 1;
		marks->begin_call("call", "");
		batch.dwords[1] = batch.dwords[100] = 2;
		submit(card, batch);
		marks->end_call();
	}
}

static void other_files(void)
{
	struct drm_i915_gem_create request = { .size = PAGE };
	int fd = open("/dev/null", O_RDWR);

	REQUIRE(ioctl(fd, DRM_IOCTL_I915_GEM_CREATE, &request) == -1 && errno == ENOTTY);
	REQUIRE(ioctl(fd, DRM_IOCTL_I915_GEM_EXECBUFFER2, NULL) == -1 && errno == ENOTTY);
	REQUIRE(submit_all(card, NULL, 0, 0) == -1 && errno == EINVAL);
}

static void child(void)
{
	struct buffer batch = create(card, 1);
	int status;

	marks->begin_call("around", "the fork");
	submit(card, batch);
	if (!fork()) {
		submit(card, batch);
		marks->end_call();
		exit(0);
	}
	REQUIRE(wait(&status) > 0 && !status);
	marks->end_call();
}

static void descriptors(void)
{
	int own = open("own", O_WRONLY | O_CREAT, 0600);

	submit(card, create(card, 1));
	REQUIRE(!chdir("/") && !clearenv());
	for (int fd = own + 1; fd < 1000; fd++)
		dup2(own, fd);
	submit(card, create(card, 2));
	closefrom(own);
	submit(card, create(card, 3));
}

static void size_limit(void)
{
	struct rlimit limit;

	submit(card, create(card, 1));
	getrlimit(RLIMIT_FSIZE, &limit);
	limit.rlim_cur = PAGE;
	setrlimit(RLIMIT_FSIZE, &limit);
	for (int i = 0; i < 100; i++)
		submit(card, create(card, 2));
}

static void markers(void)
{
	marks->end_call();
	marks->begin_call("outer \xff", NULL);
	marks->begin_call(NULL, "inner");
	submit(card, create(card, 1));
	marks->end_call();
	marks->end_call();
	marks->end_call();
	marks->end_frame();
	for (int i = 0; i < 1000; i++)
		marks->begin_call("never ends", "");
	submit(card, create(card, 2));
}

static void *submit_for_ever(void *unused)
{
	for (struct buffer batch = create(card, 1);; batch.dwords[0]++)
		submit(card, batch);
	return unused;
}

static void mark_in_handler(int number)
{
	(void)number;
	marks->end_frame();
}

static void forks_and_signals(void)
{
	struct buffer batch = create(card, 2);
	pthread_t thread;
	int status;

	signal(SIGUSR1, mark_in_handler);
	pthread_create(&thread, NULL, submit_for_ever, NULL);
	for (int i = 0; i < 20; i++) {
		pthread_kill(thread, SIGUSR1);
		if (!fork()) {
			submit(card, batch);
			_exit(0);
		}
		REQUIRE(wait(&status) > 0 && !status);
	}
}

int main(int argc, char **argv)
{
	REQUIRE(argc == 2 && (marks = flightrec_intel_find()) && (card = open_card()) >= 0);
#define SCENARIO(name) if (!strcmp(argv[1], #name)) return name(), 0
	SCENARIO(handles);
	SCENARIO(relocations);
	SCENARIO(chain);
	SCENARIO(contexts);
	SCENARIO(cached);
	SCENARIO(other_files);
	SCENARIO(child);
	SCENARIO(descriptors);
	SCENARIO(size_limit);
	SCENARIO(markers);
	SCENARIO(forks_and_signals);
	return 2;
}
