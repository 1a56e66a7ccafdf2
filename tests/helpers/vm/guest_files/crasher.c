/* Leaves a mark, then crashes and triggers from the handler, as a compositor would. */
#include <stdio.h>

#include "crash_handler.h"

int main(void)
{
	volatile int *volatile nowhere = NULL;

	catch_crashes();
	flightrec_mark("about to crash");
	fputs("my last line\n", stderr);
	return *nowhere;
}
