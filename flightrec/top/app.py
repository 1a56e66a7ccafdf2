"""Runs the live view: handles its keys, and decides when to redraw."""

import asyncio
import os
import signal
from collections.abc import Callable
from typing import ClassVar

from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.geometry import Region
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget
from textual.widgets import Input

from ..errors import FlightrecError
from . import history, layout, panels, terminal
from .feed import Feed
from .selection import Selection

_KEYS = {"q": "quit", "p": "pause", "/": "filter", "t": "terminal", "+-": "zoom", "n": "notes"}


class Board(Widget):
    """Sends the terminal only the lines that changed, since drawing them is GPU work too."""

    def __init__(self, draw: Callable[[int, int], list[Text]]) -> None:
        super().__init__()
        self._draw = draw
        self._strips: list[Strip] = []

    def redraw(self) -> None:
        (width, height), before = self.size, self._strips
        self._strips = [
            Strip(panels.fitted(Text.assemble(line), width).render(self.app.console))
            for line in self._draw(width, height)
        ]
        for y, strip in enumerate(self._strips):
            if before[y : y + 1] != [strip]:
                self.refresh(Region(0, y, width, 1))

    def on_resize(self) -> None:
        self.redraw()

    def render_line(self, y: int) -> Strip:
        strip = self._strips[y] if y < len(self._strips) else Strip([])
        style = self.rich_style
        return strip.apply_style(style).adjust_cell_length(self.size.width, style)


class Top(App[FlightrecError]):
    """The live view exits with the error that ended the feed, if one did."""

    CSS = """
    Screen { overflow: hidden; background: ansi_default; color: ansi_default; }
    Board { height: 1fr; }
    Input, Input:focus { display: none; height: 1; border: none; padding: 0 1; }
    Input.open { display: block; }
    """
    AUTO_FOCUS = None
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("q", "quit"),
        Binding("ctrl+c", "quit", priority=True),
        Binding("p,space", "pause"),
        # With priority, it acts before the keys that were typed ahead are handed out.
        Binding("slash", "edit_filter", priority=True),
        Binding("escape", "close_filter"),
        Binding("t", "toggle_terminal"),
        Binding("n", "toggle_notes"),
        Binding("plus,equals_sign", "zoom(-1)"),
        Binding("minus", "zoom(1)"),
    ]

    class Arrival(Message):
        pass

    def __init__(self, feed: Feed, selection: Selection, count: int | None) -> None:
        # A refusal is raised here, before the screen is touched.
        self._history = self._shown = feed.next()
        super().__init__(ansi_color=True)
        self.animation_level = "none"
        self._feed, self._selection = feed, selection
        self._count, self._received = count, 1
        self._zoom = layout.DEFAULT_ZOOM
        self._is_paused = self._shows_notes = False
        self._board = Board(self._lines)
        self._filter = Input(placeholder="names or pids, with commas between; * matches anything")
        self._filter.cursor_blink = self._filter.can_focus = False

    def compose(self) -> ComposeResult:
        yield self._board
        yield self._filter

    def on_mount(self) -> None:
        # Being killed must not leave the terminal raw.
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, self.exit)
        self._feed.on_arrival = lambda: self.post_message(self.Arrival())
        self.post_message(self.Arrival())

    def on_top_arrival(self) -> None:
        """Takes every waiting sample and draws once, so that a slow machine catches up."""
        try:
            while self._received != self._count and self._feed.is_ready():
                self._history = history.extended(self._history, self._feed.next())
                self._received += 1
        except FlightrecError as error:
            self.exit(error)
        if not self._is_paused and self._shown is not self._history:
            self._shown = self._history
            self._board.redraw()
        if self._received == self._count:
            self.exit()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "edit_filter" or not self.focused

    def action_pause(self) -> None:
        self._is_paused = not self._is_paused
        self._shown = self._shown if self._is_paused else self._history
        self._board.redraw()

    def action_zoom(self, steps: int) -> None:
        self._zoom = min(max(self._zoom + steps, 0), len(layout.ZOOMS) - 1)
        self._board.redraw()

    def action_toggle_terminal(self) -> None:
        hidden = None if self._selection.hidden_terminal else terminal.find(os.getpid())
        self._selection = self._selection._replace(hidden_terminal=hidden)
        self._board.redraw()

    def action_toggle_notes(self) -> None:
        self._shows_notes = not self._shows_notes
        self._board.redraw()

    def action_edit_filter(self) -> None:
        self._filter.value = ", ".join(self._selection.only)
        self._filter.can_focus = True
        self.set_focus(self._filter.add_class("open"))

    def action_close_filter(self) -> None:
        self._filter.remove_class("open").can_focus = False
        self.set_focus(None)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        patterns = filter(None, map(str.strip, event.value.split(",")))
        self._selection = self._selection._replace(only=tuple(patterns))
        self.action_close_filter()
        self._board.redraw()

    def _lines(self, width: int, height: int) -> list[Text]:
        zoom, room = layout.ZOOMS[self._zoom], max(height - 1, 0)
        sample = self._selection.apply(self._shown.last(zoom.span))
        if self._shows_notes:
            body = layout.cut(panels.notes(sample, width) or [Text("There are no notes.")], room)
        else:
            body = layout.lines(sample, zoom, width, room)
        return [*body, *[Text()] * (room - len(body)), self._status_line()]

    def _status_line(self) -> Text:
        line = Text()
        if self._is_paused:
            line.append(" PAUSED ", "reverse yellow").append(" ")
        if selection := str(self._selection):
            line.append(f" {selection} ", "reverse").append(" ")
        for key, meaning in _KEYS.items():
            line.append(key, "bold").append(f" {meaning}  ", "dim")
        line.rstrip()
        return line


def show(feed: Feed, selection: Selection, count: int | None) -> int:
    app = Top(feed, selection, count)
    # Without the mouse, the terminal can still select text.
    if error := app.run(mouse=False):
        raise error
    return app.return_code or 0
