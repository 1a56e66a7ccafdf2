"""Completes a signal from the running machine. A saved log cannot have this."""

from dataclasses import replace
from pathlib import Path

from ..drivers import usual_name
from ..linux import gpus
from ..model.signals import Signal

PROC = Path("/proc")


def completed(signal: Signal) -> Signal:
    return _with_process(_with_gpu(signal))


def _with_gpu(signal: Signal) -> Signal:
    if signal.driver and signal.device:
        return signal
    meant = [
        gpu
        for gpu in gpus.all_gpus()
        if signal.device in (None, gpu.device) and signal.driver in (None, usual_name(gpu.driver))
    ]
    if len(meant) != 1:
        return signal
    return replace(signal, driver=usual_name(meant[0].driver), device=meant[0].device)


def _with_process(signal: Signal) -> Signal:
    """Some drivers name the thread that made the context, such as a browser's "Renderer"."""
    # Under another name, the pid has been reused.
    if not signal.pid or _read(signal.pid, "comm") != f"{signal.process}\n":
        return signal
    _, found, rest = _read(signal.pid, "status").partition("\nTgid:")
    leader = int(rest.split()[0]) if found else signal.pid
    if leader == signal.pid or not (name := _read(leader, "comm")):
        return signal
    return replace(signal, process=name.removesuffix("\n"), pid=leader)


def _read(pid: int, name: str) -> str:
    try:
        return (PROC / str(pid) / name).read_bytes().decode(errors="backslashreplace")
    except OSError:
        return ""
