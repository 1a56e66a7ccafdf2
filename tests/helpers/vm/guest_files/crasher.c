/* Leaves a mark, then crashes and triggers from the handler, as a compositor would. */
#include <flightrec.h>
#include <signal.h>

static void on_crash(int number)
{
	flightrec_trigger("caught SIGSEGV");
	/* The faulting instruction runs again, and this time it kills. */
	signal(number, SIG_DFL);
}

int main(void)
{
	volatile int *volatile nowhere = NULL;

	signal(SIGSEGV, on_crash);
	flightrec_mark("about to crash");
	return *nowhere;
}
