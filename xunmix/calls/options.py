"""The arguments of the calls, as the accessor hands them on."""

from dataclasses import dataclass, field
from typing import Any

from xunmix import arguments
from xunmix.calls.mixing import mixing_of
from xunmix.core.mixing.constraints import AUTO, CONSTRAINTS, Constraint
from xunmix.core.mixing.space import Mixing
from xunmix.model import Model


@dataclass
class NmfOptions:
    """The arguments of ``nmf``."""

    k: int | None
    model: Model
    init: Any = None
    fixed: Any = None
    seed: int = 0
    solver: str = "newton"
    mixing: Mixing | None = None  # in place of the model's

    def __post_init__(self) -> None:
        if self.k is not None:
            self.k = arguments.n_endmembers(self.k)


@dataclass(frozen=True)
class SampleOptions:
    """The arguments that ``sample`` adds to those of ``nmf``."""

    chains: int
    draws: int | None
    interval: float
    moves: str
    pixel_draws: bool


@dataclass(frozen=True)
class AbundanceOptions:
    """The arguments of ``abundances``."""

    constraint: str | None = AUTO
    uncertainty: bool | None = None
    interval: float = 0.9
    noise: Any = None
    scale: float | None = None
    seed: int = 0
    spatial: float | str | None = None
    mixing: Mixing = field(default_factory=lambda: mixing_of(Model()))

    @property
    def is_auto(self) -> bool:
        return self.constraint in (None, AUTO)

    def constraint_or(self, default: Constraint) -> Constraint:
        name = default.name if self.is_auto else self.constraint
        return CONSTRAINTS[arguments.one_of("constraint", name, [AUTO, *CONSTRAINTS])]
