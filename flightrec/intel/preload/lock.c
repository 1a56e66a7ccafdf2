/* Holds the logger's locks, and handles the start, a fork and the exit of the process. */
#include "tracking.h"

#include <pthread.h>

static pthread_mutex_t state_lock = PTHREAD_MUTEX_INITIALIZER;
/* Keeps batches in the kernel's order. Nothing but another submission waits for it. */
static pthread_mutex_t submission_lock = PTHREAD_MUTEX_INITIALIZER;
static pid_t announced_pid;

/* A signal handler that comes back into the logger must not wait for its own thread. */
static PER_THREAD volatile bool inside, submitting;
static PER_THREAD bool locked_for_fork;
static PER_THREAD int saved_errno, saved_cancel_state;

bool enter(void)
{
	if (inside || !logging())
		return false;
	inside = true;
	saved_errno = errno;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &saved_cancel_state);
	pthread_mutex_lock(&state_lock);
	/* A process is announced only once it has something to log, which keeps out shells. */
	if (announced_pid != getpid()) {
		announced_pid = getpid();
		announce_process();
		scan_forget_spans();
		announce_inherited_calls();
	}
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
