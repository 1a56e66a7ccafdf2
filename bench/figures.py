"""Prints figures beside their targets, and remembers those that have got worse."""


class Figures:
    def __init__(self):
        self.worse = []

    def heading(self, text):
        print(f"\n{text}", flush=True)

    def show(self, name, value, target=None, met=True, *, bar=None):
        """Only the bar fails the run. It guards the figure that has been reached.

        A target that has been reached is its own bar. Else `bar` is a text and whether it holds.
        """
        bar_text, holds = bar or (target, met)
        aim = f"target {target}: {'met' if met else 'MISSED'}" if target else ""
        guard = f"bar {bar_text}: {'holds' if holds else 'BROKEN'}" if target else ""
        print(f"  {name:<44}{value:<44}{aim:<36}{guard}".rstrip(), flush=True)
        if not holds:
            self.worse.append(name)
