"""What checking found."""

from dataclasses import dataclass, field


@dataclass
class Outcome:
    """`worst` holds, for each type of call, the largest error seen as a share of its tolerance."""

    cases: int = 0
    calls: int = 0
    elements: int = 0
    worst: dict[str, float] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)

    def record_error(self, dtype: str, share: float) -> None:
        self.worst[dtype] = max(self.worst.get(dtype, 0.0), share)

    def merge(self, other: "Outcome") -> None:
        self.cases += other.cases
        self.calls += other.calls
        self.elements += other.elements
        self.failures += other.failures
        for dtype, share in other.worst.items():
            self.record_error(dtype, share)
