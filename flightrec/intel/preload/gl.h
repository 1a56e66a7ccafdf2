/* What gl.c shares with the assembly. */
#pragma once

/*
 * One name can stand for several functions: libGL's, libGLESv2's, a tracer's. Each gets an entry
 * point of its own, so that a tracer that forwards a call never comes back to itself. The first
 * entry point is the exported one.
 */
#define ENTRIES_PER_FUNCTION 8
#define ENTRY_SIZE 16
#define MAX_FUNCTIONS 256

#define KIND_CALL 0
#define KIND_BEGIN 1
#define KIND_END 2
#define KIND_SWAP 3
#define KIND_LOOKUP 4
