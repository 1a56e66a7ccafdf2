"""Real Mesa on a fake i915, and programs to run on it. No GPU executes anything.

By hand: python -m tests.helpers.intel.rig DIRECTORY GENERATION COMMAND...
where a word of the command may be @draws, @desktop, @vulkan or @glmark2.
"""

import fcntl
import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path

SOURCES = Path(__file__).with_name("c")
TIMEOUT = 120

# The PCI id of one card for each generation, times ten. Below 80 the driver is crocus.
GENERATIONS = {
    70: 0x0166,
    75: 0x0412,
    80: 0x1616,
    90: 0x1912,
    110: 0x8A52,
    120: 0x9A49,
    125: 0x56A0,
}

COMPILE = "gcc -Wall -Wextra -Werror -D_GNU_SOURCE -pthread -I/usr/include/libdrm".split()
LIBRARIES = {"draws": ["-lEGL", "-lGLESv2"], "desktop": ["-lEGL", "-lGL"], "vulkan": ["-lvulkan"]}
MESA_EGL = "/usr/share/glvnd/egl_vendor.d/50_mesa.json"
ANV = f"/usr/share/vulkan/icd.d/intel_icd.{platform.machine()}.json"

GLMARK2_SCENES = [
    "texture:texture-filter=mipmap",
    "shading:shading=phong",
    "bump:bump-render=normals",
    "effect2d",
    "pulsar:quads=20:texture=true",
    "desktop:effect=shadow:windows=2",
]
GLMARK2_FRAMES_PER_SCENE = 5


class Rig:
    """Builds each thing when first asked. Several processes may share the directory."""

    def __init__(self, directory):
        self.directory = Path(directory).resolve()
        self.directory.mkdir(parents=True, exist_ok=True)

    def program(self, name):
        """Each says what it does at the top of c/NAME.c."""
        return self._once(name, lambda path: _build_program(name, path))

    def environment(self, generation):
        """A whole environment, in which the only GPU is a fake of that generation."""
        pci_id = GENERATIONS[generation]
        root = self._once(f"root-{generation}", lambda path: _build_device_tree(pci_id, path))
        return self._plain_environment() | {
            "LD_PRELOAD": str(self._once("fake_i915.so", _build_fake)),
            "FAKE_I915_ROOT": str(root),
            "FAKE_I915_PCI_ID": hex(pci_id),
            "FAKE_I915_GENERATION": str(generation),
            # Names no software renderer, so that EGL fails instead of falling back to one.
            "GALLIUM_DRIVER": "iris" if generation >= 80 else "crocus",
            "VK_ICD_FILENAMES": ANV,
            "VK_LOADER_LAYERS_DISABLE": "~implicit~",
            "EGL_PLATFORM": "surfaceless",
            "WAFFLE_PLATFORM": "surfaceless_egl",
        }

    def glmark2_replay(self):
        """The command that replays a short trace of the real glmark2."""
        return ["eglretrace", "--headless", str(self._once("glmark2.trace", self._trace_glmark2))]

    def _plain_environment(self):
        return {
            "PATH": os.environ["PATH"],
            "HOME": str(self.directory),
            "LANG": "C.UTF-8",
            "XDG_CACHE_HOME": str(self.directory / "cache"),
            "MESA_SHADER_CACHE_DISABLE": "true",
            "__EGL_VENDOR_LIBRARY_FILENAMES": MESA_EGL,
        }

    def _trace_glmark2(self, path):
        # The frame count ends each scene, and never the clock, so every trace has the same draws.
        limits = f"nframes={GLMARK2_FRAMES_PER_SCENE}:duration={TIMEOUT}"
        scenes = [f"--benchmark={scene}:{limits}" for scene in GLMARK2_SCENES]
        trace = ["apitrace", "trace", "--api=egl", f"--output={path}"]
        _run(
            ["xvfb-run", "--auto-servernum", *trace, "glmark2-es2", "--size=160x120", *scenes],
            env=self._plain_environment() | {"LIBGL_ALWAYS_SOFTWARE": "true"},
        )

    def _once(self, name, build):
        path = self.directory / name
        with (self.directory / f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not path.exists():
                with tempfile.TemporaryDirectory(dir=self.directory) as scratch:
                    build(Path(scratch, name))
                    Path(scratch, name).rename(path)
        return path


def _run(command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT, **options)
    if result.returncode:
        raise RuntimeError(f"{command} failed:\n{result.stdout}{result.stderr}")


def _build_fake(path):
    # Fortified headers define some of the functions that the fake replaces.
    options = ["-shared", "-fPIC", "-fvisibility=hidden", "-U_FORTIFY_SOURCE", "-Wl,-Bsymbolic"]
    _run([*COMPILE, *options, *sorted(SOURCES.glob("fake_*.c")), "-o", path])


def _build_program(name, path):
    for shader in SOURCES.glob(f"{name}_shader.*"):
        array = f"{shader.suffix[1:]}_spirv"
        _run(["glslangValidator", "-V", "--vn", array, shader, "-o", path.with_name(f"{array}.h")])
    includes = [f"-I{path.parent}", f"-I{SOURCES.parents[3] / 'include'}"]
    _run([*COMPILE, *includes, SOURCES / f"{name}.c", "-o", path, *LIBRARIES.get(name, [])])


def _build_device_tree(pci_id, root):
    """As much of /dev and /sys as libdrm reads."""
    slot = "0000:00:02.0"
    device = f"sys/devices/pci0000:00/{slot}"
    node = "sys/dev/char/226:128"
    files = {
        "dev/dri/renderD128": "",
        f"{node}/uevent": "MAJOR=226\nMINOR=128\nDEVNAME=dri/renderD128",
        f"{device}/drm/renderD128/dev": "226:128",
        f"{device}/uevent": f"DRIVER=i915\nPCI_SLOT_NAME={slot}",
        f"{device}/vendor": "0x8086",
        f"{device}/device": f"{pci_id:#06x}",
        f"{device}/revision": "0x08",
        f"{device}/subsystem_vendor": "0x8086",
        f"{device}/subsystem_device": "0x0000",
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    (root / "sys/bus/pci").mkdir(parents=True)
    (root / node / "device").symlink_to(f"../../../../{device}")
    (root / device / "subsystem").symlink_to("../../../bus/pci")


def main(directory, generation, *words):
    rig = Rig(directory)
    command = []
    for word in words:
        if word == "@glmark2":
            command += rig.glmark2_replay()
        else:
            command.append(rig.program(word[1:]) if word.startswith("@") else word)
    os.execvpe(command[0], command, rig.environment(int(generation)))


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
