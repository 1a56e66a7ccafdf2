// SPDX-License-Identifier: GPL-2.0
/* Every conversion and argument count, through every debug-level entry point. */
#include <drm/drm_device.h>
#include <drm/drm_fourcc.h>
#include <drm/drm_print.h>
#include <linux/ioport.h>
#include <linux/of.h>
#include <linux/slab.h>

#include "fr_test.h"

#ifdef HAS_DBG_PRINTER
static struct drm_device drm;
#define debug_printer(prefix) (drm.dev = fr_gpu, drm_dbg_printer(&drm, DRM_UT_KMS, prefix))
#else
#define debug_printer(prefix) drm_debug_printer(prefix)
#endif

enum { DEVICE_DEBUG, DEBUG, DEVICE_PRINTK, PRINTER, ENTRY_POINTS };

/* The entry points differ in how many arguments arrive in registers. Each gets a pass of its
 * own, so that a message cannot come out right on what the one before left in the probe. */
static int entry_point;

#define SAY(format, ...) do {								\
	struct drm_printer printer = debug_printer("printer");				\
	if (entry_point == DEVICE_DEBUG)						\
		DRM_DEV_DEBUG_KMS(fr_gpu, "case " format "\n", ##__VA_ARGS__);		\
	else if (entry_point == DEBUG)							\
		DRM_DEBUG_KMS("case " format "\n", ##__VA_ARGS__);			\
	else if (entry_point == DEVICE_PRINTK)						\
		drm_dev_printk(fr_gpu, KERN_DEBUG, "case " format "\n", ##__VA_ARGS__);	\
	else										\
		drm_printf(&printer, "case " format "\n", ##__VA_ARGS__);		\
} while (0)

static u8 bytes[256];

#define F4 "%d %s %llx %u"
#define A4(n) -(n), "s" #n, 0x1122334455667700ULL + (n), (n) + 100 * entry_point

static noinline void argument_counts(void)
{
#define COUNTS(format, ...)							\
	SAY(format " %d", ##__VA_ARGS__, -1);					\
	SAY(format " %d %s", ##__VA_ARGS__, -1, "two");				\
	SAY(format " %d %s %lx", ##__VA_ARGS__, -1, "two", ~3UL);		\
	SAY(format " %d %s %lx %c", ##__VA_ARGS__, -1, "two", ~3UL, '4')
	SAY("none");
	COUNTS("");
	COUNTS(F4, A4(1));
	COUNTS(F4 F4, A4(1), A4(2));
	COUNTS(F4 F4 F4, A4(1), A4(2), A4(3));
	COUNTS(F4 F4 F4 F4, A4(1), A4(2), A4(3), A4(4));
	COUNTS(F4 F4 F4 F4 F4, A4(1), A4(2), A4(3), A4(4), A4(5));
	SAY("%s%s%s%s%s%s%s%s%s%s%s%s%s%s%s%s", "a", "bb", "", "d", "e", "f", "g", "h",
	    "i", "j", "k", "l", "m", "n", "o", "the sixteenth");
}

static noinline void numbers(void)
{
	static const long long values[] = { 0, 1, -1, 42, -300, 70000, S32_MIN, S64_MIN, S64_MAX };

	for (int i = 0; i < ARRAY_SIZE(values); i++) {
		long long wide = values[i];
		int n = wide;

		SAY("%d %i %u %x %X %o %hhd %hhu %hd %hx 100%%", n, n, n, n, n, n, n, n, n, n);
		SAY("%ld %lu %lld %llx %Lu %zu %zd %td", wide, wide, wide, wide, wide, wide, wide, wide);
		SAY("[%5d] [%-5d] [%05d] [%+d] [% d] [%-05d] [%+u] [%+08d]", n, n, n, n, n, n, n, n);
		SAY("[%#x] [%#X] [%#o] [%#010x] [%#-8x] [%#6o] [%#d]", n, n, n, n, n, n, n);
		SAY("[%.4d] [%8.4x] [%08.3d] [%.0d] [%#.6x] [%-8.3d]", n, n, n, n, n, n);
		SAY("[%*d] [%-*d] [%*d] [%0*x] [%.*d] [%*.*d]", 6, n, 6, n, -6, n, 9, n, 3, n, 8, 4, n);
	}
}

static noinline void strings(void)
{
	static const char unterminated[4] __nonstring = { 'a', 'b', 'c', 'd' };
	char *longest = kzalloc(241, GFP_KERNEL);

	SAY("[%s] [%8s] [%-8s] [%.2s] [%8.2s] [%s] [%.s]", "abc", "abc", "abc", "abc", "abc", "", "x");
	SAY("[%*s] [%*s] [%.*s] [%.*s] [%.4s]", 5, "a", -5, "a", 2, "abc", -1, "abc", unterminated);
	SAY("[%s] [%s] [%s] [%.3s] [%9s]", NULL, (char *)8, ERR_PTR(-EIO), NULL, NULL);
	SAY("[%c] [%3c] [%-3c]", 'a', 'b', 'c');
	SAY("%s [%6s] café", "%d %s", "é");
	SAY("two\nlines, %s", "and\na third");
	SAY("a format of 340 bytes, the longest that DRM has: %d "
	    "................................................................................"
	    "................................................................................"
	    "................................................................................"
	    "....................................... %s", 1, "the end");
	if (longest) {
		memset(longest, 'x', 240);
		SAY("%s", longest);
	}
	kfree(longest);
	DRM_DEBUG_KMS("case without a newline");
	DRM_DEV_DEBUG_KMS(fr_other, "case of a device with no driver\n");
}

static noinline void pointers(void)
{
	SAY("%p %p %p %pK %d", bytes, NULL, ERR_PTR(-EINVAL), NULL, 7);
	SAY("%pe %pe %pe %pe", ERR_PTR(-EDEADLK), ERR_PTR(-EOPNOTSUPP), ERR_PTR(-4000), bytes);
	SAY("%ps %pS %ps %pS %ps", kfree, (char *)kfree + 4, fr_formats, fr_formats, NULL);
}

static noinline void buffers(void)
{
	static const unsigned long bitmap[] = { 0xf00000000000ff0dUL, 0x8000000000000013UL };

	SAY("%s: 0x%05x AUX %s (ret=%3d) %*ph", "DPDDC-A", 0x202, "->", 16, 16, bytes + 0x70);
	SAY("[%ph] [%3ph] [%16ph] [%*ph] [%*ph] [%*ph]", bytes, bytes, bytes, 0, bytes, 64, bytes, 99,
	    bytes);
	SAY("[%*phD] [%4phC] [%*phN] [%*ph] [%2ph]", 5, bytes, bytes, 20, bytes, -3, bytes, NULL);
	SAY("[%*pE] [%*pEhp] [%4pEo]", 40, bytes, 12, bytes + 0x78, bytes + 0x41);
	SAY("[%*pb] [%*pbl] [%*pb] [%*pbl] [%12pb] [%*pbl]", 128, bitmap, 128, bitmap, 37, bitmap,
	    10, bitmap, bitmap, 0, bitmap);
	SAY("%pU %pUB %pUl", bytes + 0xa0, bytes + 0xa0, bytes + 0xa0);
}

static noinline void structures(void)
{
	struct resource resources[] = {
		DEFINE_RES_MEM(0xe0000000, 0x1000000),
		DEFINE_RES_IO(0x3c0, 0x20),
		DEFINE_RES_IRQ(16),
		{ .start = 1UL << 40, .end = 1UL << 41,
		  .flags = IORESOURCE_MEM | IORESOURCE_MEM_64 | IORESOURCE_PREFETCH },
		{ .end = 0xfff, .flags = IORESOURCE_MEM | IORESOURCE_UNSET | IORESOURCE_DISABLED },
		{ .start = 1, .end = 0x1f, .flags = IORESOURCE_BUS | IORESOURCE_WINDOW },
		{},
	};
	u32 formats[] = { DRM_FORMAT_XRGB8888, DRM_FORMAT_C8, DRM_FORMAT_RGB565 | BIT(31), 0 };
	gfp_t flags[] = { GFP_KERNEL, GFP_ATOMIC | __GFP_ZERO | __GFP_NOWARN, 0 };
	struct device_node *node = of_find_compatible_node(NULL, NULL, "arm,gic-v2m-frame");
	dma_addr_t address = 0x123456000;
	time64_t seconds = 1772525742;

	for (int i = 0; i < ARRAY_SIZE(resources); i++)
		SAY("%pR %pr", &resources[i], &resources[i]);
	for (int i = 0; i < ARRAY_SIZE(formats); i++)
		SAY("%p4cc, %d", &formats[i], i);
	for (int i = 0; i < ARRAY_SIZE(flags); i++)
		SAY("[%pGg]", &flags[i]);
	SAY("%pa %pad %pap %pad %p4cc", &address, &address, &address, NULL, NULL);
	SAY("%ptT %ptTd %ptTs", &seconds, &seconds, &seconds);
	SAY("%pOF %pOFfc %pOFn %pOF %d", node, node, node, NULL, 5);
	of_node_put(node);
#ifdef HAS_NEW_EXTENSIONS
	struct timespec64 instant = { seconds, 1234 };
	struct range range = { 0x1000, 0x1fff };

	SAY("%ptSp %ptS %pra", &instant, &instant, &range);
	SAY("%p4cl %p4ch %p4chR %p4cb", formats, formats, formats, formats);
#endif
}

/* Wraps the message `depth` times, as xe's printers for a GT, a tile and a device do. */
static noinline void nest(int depth, const char *format, ...)
{
	va_list arguments;
	struct va_format inner = { format, &arguments };

	va_start(arguments, format);
	if (depth > 1)
		nest(depth - 1, "Level%d: %pV", depth, &inner);
	else
		SAY("%s <%pV> then %d", "before", &inner, 9);
	va_end(arguments);
}

int fr_formats(char *unused)
{
	struct drm_printer unprefixed = debug_printer(NULL);

	for (int i = 0; i < sizeof(bytes); i++)
		bytes[i] = i;
	for (entry_point = 0; entry_point < ENTRY_POINTS; entry_point++) {
		argument_counts();
		numbers();
		strings();
		pointers();
		buffers();
		structures();
		nest(1, "plain");
		nest(1, F4 F4 F4 " %*ph", A4(1), A4(2), A4(3), 3, bytes);
		nest(4, "deep %s %d", "down", 4);
	}
	for (int error = 1; error < 540; error += 6)
		DRM_DEBUG_KMS("case %pe %pe %pe %pe %pe %pe\n", ERR_PTR(-error), ERR_PTR(-error - 1),
			      ERR_PTR(-error - 2), ERR_PTR(-error - 3), ERR_PTR(-error - 4),
			      ERR_PTR(-error - 5));
	drm_printf(&unprefixed, "case with no prefix\n");
	drm_puts(&unprefixed, "case through puts\n");
	return 0;
}

/* What the ring cannot show as dmesg does, and must mark. With drm.debug on, this oopses. */
int fr_limits(char *unused)
{
	char *text = kzalloc(301, GFP_KERNEL);

	if (!text)
		return -ENOMEM;
	memset(text, 'y', 300);
	entry_point = DEBUG;
	DRM_DEBUG_KMS("limit string %s then %d\n", text, 1);
	DRM_DEBUG_KMS("limit record %s%s%s%s%s%s%s%s%s then %d\n", text, text, text, text, text,
		      text, text, text, text, 1);
	DRM_DEBUG_KMS("limit arguments " F4 F4 F4 F4 F4 F4 " then %d\n", A4(1), A4(2), A4(3), A4(4),
		      A4(5), A4(6), 1);
	DRM_DEBUG_KMS("limit format %d "
		      "................................................................................"
		      "................................................................................"
		      "................................................................................"
		      "................................................................................"
		      "................................................................................"
		      " then %d\n", 1, 2);
	DRM_DEBUG_KMS("limit extension %pI4 then %d\n", text, 1);
	DRM_DEBUG_KMS("limit unmapped %s then %d\n", (char *)0xffff000000001000UL, 1);
	DRM_DEBUG_KMS("limit address %llx %p %px %pK %ps\n", (u64)text, text, text, text, text);
	nest(10, "limit depth");
	kfree(text);
	return 0;
}

/* Each way in which DRM prints an error. */
int fr_error(char *text)
{
	DRM_ERROR("%s 1\n", text);
	DRM_DEV_ERROR(fr_gpu, "%s 2\n", text);
	DRM_DEV_INFO(fr_gpu, "%s 3\n", text);
	return 0;
}
