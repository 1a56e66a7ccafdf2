/*
 * Writes to flightrec, the flight recorder for Linux graphics. C99 or C++, and only libc.
 *
 *     flightrec_mark("switching to the external monitor");    a note on the timeline
 *     flightrec_trigger("caught SIGSEGV");                    stores an incident
 *
 * Both are async-signal-safe and thread-safe, never block, raise no signal and keep errno.
 * The process may die as soon as they return. Without a daemon they do nothing. NULL is an
 * empty text, and a text is cut at 1,024 bytes.
 *
 * Nothing comes back, by policy: no program may steer by the kernel's debug messages.
 * docs/reference/fr1.md has the wire format. Names that end in an underscore are private.
 */
#ifndef FLIGHTREC_H
#define FLIGHTREC_H

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#ifdef __cplusplus
extern "C" {
#endif

/* C has one kind of cast, and libc declares environ only under some feature macros. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wredundant-decls"
#pragma GCC diagnostic ignored "-Wcast-qual"
#ifdef __cplusplus
#pragma GCC diagnostic ignored "-Wold-style-cast"
#endif

extern char **environ;

#if !defined(CLOCK_MONOTONIC) && defined(__LP64__)
/* A strict -std hides the clock, whose ABI is the same on every 64-bit Linux. */
struct timespec;
extern int clock_gettime(int, struct timespec *);
#endif

/* Returns CLOCK_MONOTONIC in nanoseconds, or 0. The daemon takes 0 for the time of arrival. */
static inline uint64_t flightrec_now_(void)
{
#if defined(CLOCK_MONOTONIC)
	struct timespec now;
	if (clock_gettime(CLOCK_MONOTONIC, &now) == 0)
		return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
#elif defined(__LP64__)
	unsigned long now[2];
	void *as_timespec = now;
	if (clock_gettime(1, (struct timespec *)as_timespec) == 0)
		return now[0] * 1000000000 + now[1];
#endif
	return 0;
}

/* Finds the socket's path as secure_getenv() would, which is not safe in a signal handler. */
static inline const char *flightrec_path_(void)
{
	static const char prefix[] = "FLIGHTREC_SOCKET=";
	const size_t length = sizeof prefix - 1;
	char **entry;

	if (!getauxval(AT_SECURE))
		for (entry = environ; entry && *entry; entry++)
			if (strncmp(*entry, prefix, length) == 0 && (*entry)[length])
				return *entry + length;
	return "/run/flightrec/socket";
}

/* Returns a descriptor, or -1. */
static inline int flightrec_connect_(void)
{
	const char *path = flightrec_path_();
	const size_t length = strlen(path);
	struct sockaddr_un address;
	int fd;

	if (length >= sizeof address.sun_path)
		return -1;
	memset(&address, 0, sizeof address);
	address.sun_family = AF_UNIX;
	memcpy(address.sun_path, path, length);
	fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof address) != 0) {
		close(fd);
		return -1;
	}
	return fd;
}

/* Reads the process's name, as it may be gone before the daemon looks. Returns the length. */
static inline size_t flightrec_name_(char *name, size_t size)
{
	/* A strict -std hides O_CLOEXEC, which Linux gives the same value. */
	const int fd = open("/proc/self/comm", O_RDONLY | SOCK_CLOEXEC);
	ssize_t length;

	if (fd < 0)
		return 0;
	length = read(fd, name, size);
	close(fd);
	return length > 0 ? (size_t)length - 1 : 0;
}

/* Returns how many bytes of a text are sent. They never end inside a UTF-8 character. */
static inline size_t flightrec_length_(const char *text)
{
	const size_t most = 1024;
	size_t length = 0;

	while (length < most && text[length])
		length++;
	while (length > most - 3 && (text[length] & 0xc0) == 0x80)
		length--;
	return length;
}

/* Fills two parts: the bytes, and the NUL that ends the field. */
static inline void flightrec_field_(struct iovec *parts, const char *bytes, size_t length)
{
	parts[0].iov_base = (char *)bytes;
	parts[0].iov_len = length;
	parts[1].iov_base = (char *)"";
	parts[1].iov_len = 1;
}

static inline void flightrec_send_(const char *kind, const char *text)
{
	const int saved_errno = errno;
	uint64_t now = flightrec_now_();
	char digits[20], name[16] = "";
	size_t first = sizeof digits;
	struct iovec parts[10];
	struct msghdr message;
	int fd;

	do
		digits[--first] = (char)('0' + now % 10);
	while (now /= 10);
	if (!text)
		text = "";
	flightrec_field_(parts, "FR1", 3);
	flightrec_field_(parts + 2, kind, strlen(kind));
	flightrec_field_(parts + 4, digits + first, sizeof digits - first);
	flightrec_field_(parts + 6, name, flightrec_name_(name, sizeof name));
	flightrec_field_(parts + 8, text, flightrec_length_(text));
	memset(&message, 0, sizeof message);
	message.msg_iov = parts;
	message.msg_iovlen = sizeof parts / sizeof *parts;

	fd = flightrec_connect_();
	if (fd >= 0) {
		sendmsg(fd, &message, MSG_NOSIGNAL);
		close(fd);
	}
	errno = saved_errno;
}

#pragma GCC diagnostic pop

static inline void flightrec_mark(const char *text)
{
	flightrec_send_("mark", text);
}

static inline void flightrec_trigger(const char *reason)
{
	flightrec_send_("trigger", reason);
}

#ifdef __cplusplus
}
#endif

#endif
