/* The handler that docs/guides/compositors.md shows. A test keeps the two the same. */
#include <flightrec.h>
#include <signal.h>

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
	struct sigaction action = { .sa_sigaction = on_crash, .sa_flags = SA_SIGINFO | SA_RESETHAND };

	sigaction(SIGSEGV, &action, NULL);
	sigaction(SIGABRT, &action, NULL);
}
