"""A GPU's properties, as its driver reports them, and the peak rates that follow from them."""

from dataclasses import dataclass
from typing import Any

# Dense int8 operations of one multiprocessor in a cycle, by compute capability, from NVIDIA's
# architecture papers. Other cards are taken to have as many as Turing and Ada.
_INT8_OPERATIONS = {80: 4096, 90: 8192}
_USUAL_INT8_OPERATIONS = 2048


@dataclass(frozen=True)
class Card:
    name: str
    arch: int  # The compute capability: 90 for 9.0.
    multiprocessors: int
    clock: float  # The highest, in Hz.
    float64_ratio: int  # How many times as fast float32 arithmetic is.
    memory: int
    bandwidth: float  # Of that memory, in bytes a second.
    shared_bytes: int  # The most shared memory that a block may have.

    @classmethod
    def of(cls, properties: dict[str, Any]) -> "Card":
        """From the fields of a `cudaDeviceProp`."""
        return cls(
            name=properties["name"].decode(),
            arch=10 * properties["major"] + properties["minor"],
            multiprocessors=properties["multiProcessorCount"],
            clock=1e3 * properties["clockRate"],
            float64_ratio=properties["singleToDoublePrecisionPerfRatio"],
            memory=properties["totalGlobalMem"],
            bandwidth=2e3 * properties["memoryClockRate"] * properties["memoryBusWidth"] / 8,
            shared_bytes=properties["sharedMemPerBlockOptin"],
        )

    @property
    def cycles(self) -> float:
        """Of all multiprocessors together, in a second."""
        return self.multiprocessors * self.clock

    @property
    def int8_rate(self) -> float:
        """The tensor cores' operations a second. A multiplication and its addition are two."""
        return self.cycles * _INT8_OPERATIONS.get(self.arch, _USUAL_INT8_OPERATIONS)

    @property
    def float32_rate(self) -> float:
        return self.cycles * (128 if self.arch <= 80 else 256)

    @property
    def float64_rate(self) -> float:
        return self.float32_rate / self.float64_ratio
