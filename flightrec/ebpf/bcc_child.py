"""Compiles BPF C with bcc and prints the programs' instructions as JSON.

This runs as a script under whichever Python has the distribution's bcc, which may be an
older one and cannot import flightrec. It needs no privileges, and LLVM's memory ends with it.

Usage: bcc_child.py SOURCE PROGRAM,PROGRAM... [CFLAG...]
"""

import json
import os
import sys
import tempfile
from pathlib import Path

EXIT_NO_BCC = 66

# bcc includes a few kernel headers in every program. These stand in for them.
TYPES = """#pragma once
typedef unsigned char u8, __u8;
typedef unsigned short u16, __u16, __be16;
typedef unsigned int u32, __u32, __be32, __wsum;
typedef unsigned long long u64, __u64, __be64;
typedef signed char s8, __s8;
typedef short s16, __s16;
typedef int s32, __s32;
typedef long long s64, __s64;
typedef unsigned long size_t, uintptr_t;
typedef _Bool bool;
enum { false, true };
#define NULL ((void *)0)
#define __aligned_u64 __u64 __attribute__((aligned(8)))
#define __always_inline inline __attribute__((always_inline))
#define CONFIG_BPF_SYSCALL 1
#define KERNEL_VERSION(major, minor, patch) ((major) << 16 | (minor) << 8 | (patch))
#define LINUX_VERSION_CODE KERNEL_VERSION(6, 1, 0)
"""
HEADERS = (
    "asm/page.h",
    "linux/bpf_common.h",
    "linux/kconfig.h",
    "linux/log2.h",
    "linux/types.h",
    "linux/version.h",
    "uapi/linux/bpf.h",
    "uapi/linux/if_packet.h",
)


def main(source: str, programs: str, *cflags: str) -> None:
    try:
        import bcc
    except ImportError:
        sys.exit(EXIT_NO_BCC)

    with tempfile.TemporaryDirectory() as tree:
        for name in HEADERS:
            header = Path(tree, "include", name)
            header.parent.mkdir(parents=True, exist_ok=True)
            header.write_text('#include "flightrec_types.h"\n')
        Path(tree, "include", "flightrec_types.h").write_text(TYPES)
        os.environ["BCC_KERNEL_SOURCE"] = tree
        compiled = bcc.BPF(text=Path(source).read_text(), cflags=list(cflags))
    code = {name: compiled.dump_func(name).hex() for name in programs.split(",")}
    json.dump({"bcc": bcc.__file__, "code": code}, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
