"""A benchmark's results as a table, as JSON and as a plot."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import geometric_mean

from opsmith.bench.runner import Timing

_PEER_MARKERS = "o^s"
# In microseconds. Below this floor every score is near 0, and only times tell kernels apart.
_SHORTEST_KERNEL = 1


@dataclass(frozen=True)
class Report:
    device: str
    method: str
    copy_gigabytes_a_second: float
    timings: list[Timing]

    @property
    def peers(self) -> list[str]:
        return list(dict.fromkeys(peer for timing in self.timings for peer in timing.peers))

    def table(self) -> tuple[list[str], list[list[str]]]:
        """Every score is the floor over the time, so 1.00 is the speed of a copy."""
        if self.peers and all(timing.floor < _SHORTEST_KERNEL for timing in self.timings):
            return self._table_of_times()
        headers = ["op", "pass", "shape", "type", "time, us", "opsmith", *self.peers]
        rows = [
            [t.op, t.direction, t.shape, t.dtype, f"{t.time:.1f}", f"{t.score:.2f}"]
            + [f"{t.floor / t.peers[peer]:.2f}" if peer in t.peers else "" for peer in self.peers]
            + ([f"{t.lead:.2f}" if t.lead else ""] if self.peers else [])
            for t in self.timings
        ]
        return headers + (["x best peer"] if self.peers else []), rows

    def _table_of_times(self) -> tuple[list[str], list[list[str]]]:
        headers = ["op", "pass", "shape", "type", *(f"{name}, us" for name in ("opsmith", *self.peers))]
        return headers, [
            [t.op, t.direction, t.shape, t.dtype, f"{t.time:.2f}"]
            + [f"{t.peers[peer]:.2f}" if peer in t.peers else "" for peer in self.peers]
            for t in self.timings
        ]

    def summary(self) -> list[str]:
        scores = [timing.score for timing in self.timings]
        lines = [
            f"On {self.device}. A copy moves {self.copy_gigabytes_a_second:,.0f} GB/s. Times: {self.method}.",
            f"Share of copy speed over {len(scores)} cases: geometric mean {geometric_mean(scores):.2f}, "
            f"lowest {min(scores):.2f}.",
        ]
        if leads := [timing.lead for timing in self.timings if timing.lead]:
            lines.append(
                f"Against the best peer: geometric mean {geometric_mean(leads):.2f}x, "
                f"lowest {min(leads):.2f}x."
            )
        return lines

    def write(self, stem: Path) -> list[Path]:
        """The plot is left out where matplotlib is missing."""
        headers, rows = self.table()
        table = [f"| {' | '.join(row)} |" for row in (headers, ["---"] * len(headers), *rows)]
        texts = {".md": "\n".join([*self.summary(), "", *table]), ".json": json.dumps(asdict(self), indent=1)}
        stem.parent.mkdir(parents=True, exist_ok=True)
        for suffix, text in texts.items():
            stem.with_suffix(suffix).write_text(text + "\n", encoding="utf-8")
        plotted = [".svg"] if self._plot(stem.with_suffix(".svg")) else []
        return [stem.with_suffix(suffix) for suffix in (*texts, *plotted)]

    def _plot(self, path: Path) -> bool:
        try:
            from matplotlib import rc_context
            from matplotlib.figure import Figure
        except ImportError:
            return False
        timings = self.timings
        figure = Figure(figsize=(9, 1.3 + 0.22 * len(timings)), layout="constrained")
        axes = figure.subplots()
        labels = [f"{t.op} {t.direction}  {t.shape}  {t.dtype}" for t in timings]
        axes.barh(range(len(timings)), [t.score for t in timings], color="#b9d3ea", label="opsmith")
        for peer, marker in zip(self.peers, _PEER_MARKERS, strict=False):
            points = [(t.floor / t.peers[peer], i) for i, t in enumerate(timings) if peer in t.peers]
            axes.plot([x for x, _ in points], [y for _, y in points], marker, markersize=4.5, label=peer)
        axes.axvline(1, color="grey", linewidth=0.8)
        axes.set_yticks(range(len(timings)), labels, fontsize=8)
        axes.set(ylim=(len(timings) - 0.4, -0.6), xlabel=f"share of copy speed on {self.device}")
        figure.legend(loc="outside upper right", ncols=4, frameon=False)
        with rc_context({"svg.fonttype": "none", "svg.hashsalt": "opsmith"}):
            figure.savefig(path, metadata={"Date": None})
        return True
