"""Follows the pipeline's pointers to shaders, binding tables and dynamic state, on gen 7 and up."""

from collections.abc import Callable, Iterator, Mapping

from .definitions import Definitions
from .layouts import values
from .memory import ADDRESS_MASK, Memory
from .model import Shader, Structure
from .sends import Needs, needs_of
from .shaders import LARGEST_KERNEL, kernel_in

BASES = (
    *("General State", "Surface State", "Dynamic State", "Indirect Object", "Instruction"),
    *("Bindless Surface State", "Bindless Sampler State"),
)
_GEOMETRY_STAGES = {
    "VS": "vertex",
    "HS": "tessellation control",
    "DS": "tessellation evaluation",
    "GS": "geometry",
}
_MESH_STAGES = {"TASK": "TaskShader Enable", "MESH": "MeshShader Enable"}
# The command's name after 3DSTATE_, its pointer, the structure, and what to call that.
_PER_VIEWPORT = (
    ("VIEWPORT_STATE_POINTERS_SF_CLIP", "SF Clip Viewport Pointer", "SF_CLIP_VIEWPORT", "viewport"),
    ("VIEWPORT_STATE_POINTERS_CC", "CC Viewport Pointer", "CC_VIEWPORT", "depth range"),
    ("SCISSOR_STATE_POINTERS", "Scissor Rect Pointer", "SCISSOR_RECT", "scissor"),
)
_SINGLE = (
    ("CC_STATE_POINTERS", "Color Calc State Pointer", "COLOR_CALC_STATE", "color calculator"),
    (
        *("DEPTH_STENCIL_STATE_POINTERS", "Pointer to DEPTH_STENCIL_STATE"),
        *("DEPTH_STENCIL_STATE", "depth and stencil"),
    ),
)
_MOST_RENDER_TARGETS, _SAMPLERS_PER_HINT = 8, 4

_Values = Mapping[str, int]


class Pointers:
    """Gathers what one draw or dispatch points to."""

    def __init__(
        self,
        definitions: Definitions,
        memory: Memory,
        latest: Callable[[str], _Values | None],
        bases: _Values,
        has_wide_tables: bool | None,
    ) -> None:
        """`latest` gives the values of the last command of a name."""
        self._definitions, self._generation = definitions, definitions.generation
        self._memory, self._latest, self._bases = memory, latest, bases
        self._has_wide_tables = has_wide_tables
        self._structures: list[Structure] = []
        self._shaders: list[Shader] = []
        self._missing: list[str] = []

    def found(self) -> tuple[tuple[Structure, ...], tuple[Shader, ...], tuple[str, ...]]:
        return tuple(self._structures), tuple(self._shaders), tuple(dict.fromkeys(self._missing))

    def follow_draw(self) -> None:
        if self._generation < 70:
            self._missing.append("pointers are not followed before gen 7")
            return
        for short, stage in _GEOMETRY_STAGES.items():
            settings = self._required(f"3DSTATE_{short}", f"any {stage} shader")
            if settings.get("Enable") or settings.get("Function Enable"):
                self._stage(short, settings, [(stage, settings.get("Kernel Start Pointer", 0))])
        for short, switch in _MESH_STAGES.items():
            if (self._latest(f"3DSTATE_{short}_CONTROL") or {}).get(switch):
                settings = self._required(f"3DSTATE_{short}_SHADER", f"the {short.lower()} shader")
                self._shader(short.lower(), settings.get("Kernel Start Pointer", 0))
        settings = self._required("3DSTATE_PS", "any fragment shader")
        kernels = list(_fragment_kernels(settings)) if self._shades_fragments() else []
        needs = self._stage("PS", settings, kernels) if kernels else Needs()
        self._fixed_functions(max(min(needs.render_targets, _MOST_RENDER_TARGETS), 1))

    def follow_dispatch(self, walker: _Values) -> None:
        """From gen 12.5 the walker holds the descriptor, and before that its number."""
        descriptor = walker if "Kernel Start Pointer" in walker else self._descriptor(walker)
        if descriptor:
            needs = self._shader("compute", descriptor.get("Kernel Start Pointer", 0))
            tables = (
                descriptor.get("Binding Table Pointer"),
                descriptor.get("Sampler State Pointer"),
            )
            self._tables("CS", descriptor, needs, lambda: tables[0], lambda: tables[1])

    def _descriptor(self, walker: _Values) -> _Values:
        load = self._required("MEDIA_INTERFACE_DESCRIPTOR_LOAD", "the compute shader")
        layout = self._definitions.structure("INTERFACE_DESCRIPTOR_DATA")
        if not load or not layout:
            return {}
        offset = load.get("Interface Descriptor Data Start Address", 0)
        offset += walker.get("Interface Descriptor Offset", 0) * layout.length * 4
        found = self._structure("interface descriptor", layout.name, "Dynamic State", offset)
        return values(found.fields) if found else {}

    def _shades_fragments(self) -> bool:
        if self._generation < 80:
            return bool((self._latest("3DSTATE_WM") or {}).get("Thread Dispatch Enable", True))
        return bool((self._latest("3DSTATE_PS_EXTRA") or {}).get("Pixel Shader Valid", True))

    def _stage(self, short: str, settings: _Values, kernels: list[tuple[str, int]]) -> Needs:
        def pointer(command: str, name: str) -> Callable[[], int | None]:
            full_name = f"3DSTATE_{command}_POINTERS_{short}"
            what = f"the {short} {name.lower()}"
            return lambda: self._required(full_name, what).get(f"Pointer to {short} {name}")

        each = [self._shader(stage, offset) for stage, offset in kernels]
        needs = Needs(*map(max, zip(*each, strict=True)))
        tables = (
            pointer("BINDING_TABLE", "Binding Table"),
            pointer("SAMPLER_STATE", "Sampler State"),
        )
        self._tables(short, settings, needs, *tables)
        return needs

    def _shader(self, stage: str, offset: int) -> Needs:
        address = self._address("Instruction", offset, f"the {stage} shader")
        if address is None:
            return Needs()
        code, is_whole = kernel_in(self._memory.read(address, LARGEST_KERNEL), self._generation)
        if not code:
            state = "is all zero" if self._memory.region_at(address) else "was not recorded"
            self._missing.append(f"the {stage} shader at {address:#x} {state}")
            return Needs()
        self._shaders.append(Shader(stage, address, code, is_whole))
        return needs_of(code, self._generation)

    def _tables(
        self,
        short: str,
        hints: _Values,
        needs: Needs,
        binding_table: Callable[[], int | None],
        sampler_table: Callable[[], int | None],
    ) -> None:
        surfaces = max(hints.get("Binding Table Entry Count", 0), needs.surfaces)
        if surfaces and (offset := binding_table()) is not None:
            self._surfaces(short, offset, surfaces)
        # The hint is rounded up, and what lies beyond the table is some other state.
        hinted = hints.get("Sampler Count", 0)
        samplers = max(needs.samplers, (hinted - 1) * _SAMPLERS_PER_HINT + 1)
        if samplers > 0 and (offset := sampler_table()) is not None:
            self._array(f"{short} sampler", "SAMPLER_STATE", offset, samplers)

    def _surfaces(self, short: str, offset: int, count: int) -> None:
        role = f"{short} binding table"
        pool = self._latest("3DSTATE_BINDING_TABLE_POOL_ALLOC") or {}
        has_pool = bool(pool.get("Binding Table Pool Enable", pool))
        # Where GT_MODE was set out of sight: on these, only iris has a pool, and it sets that.
        is_wide = has_pool if self._has_wide_tables is None else self._has_wide_tables
        if is_wide and self._generation in (110, 120):
            offset <<= 3
        base = pool.get("Binding Table Pool Base Address", 0) if has_pool else "Surface State"
        layout = self._definitions.structure("BINDING_TABLE_STATE")
        address = self._address(base, offset, f"the {role}")
        if not layout or address is None or not (data := self._read(role, address, 4 * count)):
            return
        entries = [layout.fields(data[at : at + 4])[0] for at in range(0, len(data), 4)]
        fields = tuple(e._replace(name=f"{e.name}[{n}]") for n, e in enumerate(entries))
        self._structures.append(Structure(role, layout.name, address, len(data), fields))
        for number, entry in enumerate(entries):
            if isinstance(entry.value, int) and entry.value:
                role = f"{short} surface {number}"
                self._structure(role, "RENDER_SURFACE_STATE", "Surface State", entry.value)

    def _fixed_functions(self, render_targets: int) -> None:
        viewports = (self._latest("3DSTATE_CLIP") or {}).get("Maximum VP Index", 0) + 1
        for command, pointer, name, role in _PER_VIEWPORT:
            if offset := (self._latest(f"3DSTATE_{command}") or {}).get(pointer):
                self._array(role, name, offset, viewports)
        for command, pointer, name, role in _SINGLE:
            if offset := (self._latest(f"3DSTATE_{command}") or {}).get(pointer):
                self._structure(role, name, "Dynamic State", offset)
        blend = self._required("3DSTATE_BLEND_STATE_POINTERS", "the blend state")
        entry = self._definitions.structure("BLEND_STATE_ENTRY")
        if entry and (offset := blend.get("Blend State Pointer")):
            more = render_targets * entry.length * 4
            self._structure("blend", "BLEND_STATE", "Dynamic State", offset, more)

    def _array(self, role: str, name: str, offset: int, count: int) -> None:
        if layout := self._definitions.structure(name):
            for number in range(count):
                at = offset + number * layout.length * 4
                self._structure(f"{role} {number}", name, "Dynamic State", at)

    def _structure(
        self, role: str, name: str, base: str, offset: int, more: int = 0
    ) -> Structure | None:
        layout = self._definitions.structure(name)
        address = self._address(base, offset, f"any {base.lower()}")
        if not layout or address is None:
            return None
        if not (data := self._read(role, address, layout.length * 4 + more)):
            return None
        self._structures.append(Structure(role, name, address, len(data), layout.fields(data)))
        return self._structures[-1]

    def _read(self, role: str, address: int, size: int) -> bytes:
        data = self._memory.read(address, size)
        if len(data) < size:
            self._missing.append(f"the {role} at {address:#x} was not recorded")
            return b""
        return data

    def _address(self, base: str | int, offset: int, what: str) -> int | None:
        if isinstance(base, str):
            if base not in self._bases:
                self._missing.append(f"{what}: the {base} Base Address was not seen being set")
                return None
            base = self._bases[base]
        return base + offset & ADDRESS_MASK

    def _required(self, command: str, what: str) -> _Values:
        if (settings := self._latest(command)) is None:
            self._missing.append(f"{what}: no {command} was seen")
        return settings or {}


def _fragment_kernels(settings: _Values) -> Iterator[tuple[str, int]]:
    """Xe2 enables each pointer. Before it, which widths are enabled decides which is where."""
    pointers = [settings.get(f"Kernel Start Pointer {number}", 0) for number in range(3)]
    for number in range(2):
        if settings.get(f"Kernel {number} Enable"):
            yield f"fragment (kernel {number})", pointers[number]
    widths = [width for width in (8, 16, 32) if settings.get(f"{width} Pixel Dispatch Enable")]
    for width in widths:
        number = 0 if len(widths) == 1 else {8: 0, 32: 1, 16: 2}[width]
        yield f"SIMD{width} fragment", pointers[number]
