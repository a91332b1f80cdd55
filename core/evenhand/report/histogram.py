"""A chart of the chance of each count."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from evenhand.report.canvas import ACCENT, FAINT, LINE, OTHER, RULE, SMALL, Axis, Canvas, Font
from evenhand.report.chart import Chart

_HEIGHT = 110
_LEFT = 36
_MOST_BARS = 60
_PALE = "#a9c5e4"


@dataclass(frozen=True, kw_only=True)
class Histogram(Chart):
    """Counts within `stressed` are dark. A line marks off those that reach the `threshold`."""

    chances: Mapping[int, float] = field(repr=False)
    stressed: tuple[float, float] = field(repr=False)
    threshold: int = field(repr=False)
    threshold_name: str = field(repr=False)

    def draw(self, canvas: Canvas) -> None:
        ends = [*self.chances, self.threshold]
        width = math.ceil((max(ends) - min(ends) + 1) / _MOST_BARS)
        bars: dict[int, float] = defaultdict(float)
        for count, chance in self.chances.items():
            bars[(count - self.threshold) // width * width + self.threshold] += chance
        first = min(*bars, self.threshold)
        last = max(*bars, self.threshold) + width - 1
        across = Axis([first - 1, last + 1]).scale(_LEFT, canvas.width)
        top = canvas.y + LINE + 8
        bottom = top + _HEIGHT
        upright = Axis.over([0, *bars.values()], 3)
        height = upright.scale(bottom, top)
        for tick, label in zip(upright.ticks, upright.labels(is_share=True), strict=True):
            canvas.line([(_LEFT, height(tick)), (canvas.width, height(tick))], RULE, 0.7)
            canvas.text(_LEFT - 5, height(tick) + 4, label, FAINT, "end")
        for start, chance in bars.items():
            left = across(start - 0.5 + 0.06 * width)
            right = across(start - 0.5 + 0.94 * width)
            is_stressed = start + width > self.stressed[0] and start <= self.stressed[1]
            y = height(chance)
            corners = [(left, bottom), (left, y), (right, y), (right, bottom)]
            canvas.area(corners, ACCENT if is_stressed else _PALE, 1)
        self._mark_threshold(canvas, across(self.threshold - 0.5), top, bottom)
        canvas.y = bottom + LINE
        for tick in Axis.over([first, last], 5 if canvas.is_narrow else 10).ticks:
            if max(first, 0) <= tick <= last and math.isclose(tick, round(tick)):
                label = f"{tick:,.0f}"
                x = min(across(tick), canvas.width - FAINT.width(label) / 2)
                canvas.text(x, canvas.y, label, FAINT, "middle")
        if width > 1:
            canvas.paragraph(f"Each bar takes in {width:,} counts.", FAINT)

    def _mark_threshold(self, canvas: Canvas, x: float, top: float, bottom: float) -> None:
        font = Font(SMALL, OTHER)
        label = f"{self.threshold_name}: {self.threshold:,}"
        reach = font.width(label) / 2
        canvas.line([(x, top - 3), (x, bottom)], OTHER, 1.4)
        canvas.text(
            min(max(x, _LEFT + reach), canvas.width - reach), top - 7, label, font, "middle"
        )
