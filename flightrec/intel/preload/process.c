/* The settings, the lock, and what happens at the start, at a fork and at the end. */
#include "preload.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/uio.h>

struct settings settings;
struct numbering last;

static pthread_mutex_t state_lock = PTHREAD_MUTEX_INITIALIZER;
/* Keeps batches in the kernel's order. Nothing but another submission waits for it. */
static pthread_mutex_t submission_lock = PTHREAD_MUTEX_INITIALIZER;
static pid_t announced_pid;
static uint32_t current_generation;

/* A signal handler that comes back into the logger must not wait for its own thread. */
static PER_THREAD volatile bool inside, submitting;
static PER_THREAD bool locked_for_fork;
static PER_THREAD int saved_errno, saved_cancel_state;

static void read_settings(void)
{
	const char *text = secure_getenv("FLIGHTREC_INTEL_LOG");
	unsigned int method;
	int path_at = 0;

	if (!text || sscanf(text, "%u:%llu:%llu:%n", &method, &settings.file_device,
			    &settings.file_inode, &path_at) != 3 || !path_at)
		return;
	settings.method = method == METHOD_SCAN ? METHOD_SCAN : METHOD_FLUSH;
	snprintf(settings.path, sizeof(settings.path), "%s", text + path_at);
}

bool logging(void)
{
	/* Another library's constructor may draw before ours has run. */
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	int error = errno;

	pthread_once(&once, read_settings);
	errno = error;
	return settings.path[0] && !log_is_lost();
}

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

/* Not before there is something to log, which keeps out shells and the like. */
static void announce_process(void)
{
	announced_pid = getpid();
	current_generation++;
	last = (struct numbering){ 0 };
	begin_block("PROC");
	put32(settings.method);
	put_command_line();
	end_block();
	scan_forget_spans();
	announce_inherited_calls();
}

bool enter(void)
{
	if (inside || !logging())
		return false;
	inside = true;
	saved_errno = errno;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &saved_cancel_state);
	pthread_mutex_lock(&state_lock);
	if (announced_pid != getpid())
		announce_process();
	return true;
}

void leave(void)
{
	int cancel_state = saved_cancel_state, error = saved_errno;

	write_blocks();
	pthread_mutex_unlock(&state_lock);
	inside = false;
	pthread_setcancelstate(cancel_state, NULL);
	errno = error;
}

bool begin_submission(void)
{
	if (inside || submitting)
		return false;
	submitting = true;
	pthread_mutex_lock(&submission_lock);
	return true;
}

void end_submission(void)
{
	pthread_mutex_unlock(&submission_lock);
	submitting = false;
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

pid_t thread_id(void)
{
	return syscall(SYS_gettid);
}

bool copy_from_program(void *to, uint64_t from, size_t size)
{
	struct iovec local = { to, size }, remote = { POINTER(from), size };
	ssize_t copied = process_vm_readv(thread_id(), &local, 1, &remote, 1, 0);

	if (copied >= 0 || errno == EFAULT || !from)
		return copied == (ssize_t)size;
	/* A sandbox forbids the call, so the program has to be trusted. */
	memcpy(to, POINTER(from), size);
	return true;
}

static void before_fork(void)
{
	locked_for_fork = !inside;
	if (locked_for_fork) {
		inside = true;
		pthread_mutex_lock(&state_lock);
	}
}

static void after_fork(void)
{
	if (locked_for_fork) {
		pthread_mutex_unlock(&state_lock);
		inside = false;
	}
}

static void after_fork_in_child(void)
{
	/* The thread that held it is not here. */
	if (!submitting)
		pthread_mutex_init(&submission_lock, NULL);
	announced_pid = 0;
	after_fork();
}

static void announce_exit(int status, void *unused)
{
	(void)status;
	(void)unused;
	if (announced_pid == getpid() && enter()) {
		begin_block("EXIT");
		end_block();
		leave();
	}
}

__attribute__((constructor)) static void start(void)
{
	if (!logging())
		return;
	pthread_atfork(before_fork, after_fork, after_fork_in_child);
	/* Unlike a destructor, this runs after those of the drivers, which may still submit. */
	on_exit(announce_exit, NULL);
}
