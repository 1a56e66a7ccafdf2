/* The handler that docs/guides/compositors.md shows. A test keeps the two the same. */
/* Under a strict -std, this must come before any header. */
#if defined(__STRICT_ANSI__) && !defined(_POSIX_C_SOURCE)
#define _POSIX_C_SOURCE 200809L
#endif
#include <flightrec.h>
#include <signal.h>
#include <string.h>

static void on_crash(int number, siginfo_t *info, void *context)
{
	(void)context;
	flightrec_trigger("caught a fatal signal");
	/* Returning repeats a real fault, and only then does the kernel log "segfault at". */
	if (info->si_code <= 0)
		raise(number);
}

static void catch_crashes(void)
{
	struct sigaction action;

	memset(&action, 0, sizeof(action));
	action.sa_sigaction = on_crash;
	action.sa_flags = SA_SIGINFO | SA_RESETHAND;
	sigaction(SIGSEGV, &action, NULL);
	sigaction(SIGABRT, &action, NULL);
}
