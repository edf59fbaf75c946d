"""The ways in which a model can be compiled."""

from dataclasses import dataclass
from pathlib import Path

from tools.netgen.toolchain import Target

ENTRY = "net"
RUNTIME = Path(__file__).with_name("runtime")


@dataclass(frozen=True)
class Processor:
    title: str
    isa: str
    cpu: str  # as tools.netgen.toolchain names it
    llvm_triple: str
    llvm_cpu: str
    float_lanes: int


PROCESSORS = {
    "thumb": Processor("Thumb", "thumb", "m7", "thumbv7em-none-eabihf", "cortex-m7", 1),
    "aarch64": Processor("AArch64", "aarch64", "", "aarch64-linux-gnu", "cortex-a72", 4),
    "sse": Processor("x86-64 SSE2", "x86-64", "", "x86_64-linux-gnu", "x86-64", 4),
    "avx2": Processor("x86-64 AVX2", "x86-64", "haswell", "x86_64-linux-gnu", "haswell", 8),
}

COMPILERS = {
    "tvm": "TVM with a C driver",
    "module": "TVM module",
    "gcc": "emx-onnx-cgen and gcc",
    "clang": "emx-onnx-cgen and clang",
    "iree": "IREE with a C driver",
    "xla": "XLA AOT",
}


@dataclass(frozen=True)
class Recipe:
    compiler: str
    processor: str
    optimised: bool = True

    @property
    def name(self) -> str:
        return f"{self.compiler}-{self.processor}-{'opt' if self.optimised else 'plain'}"

    @property
    def exists(self) -> bool:
        """Modules, IREE and XLA are built only for Linux, and XLA always optimises."""
        if self.processor == "thumb":
            return self.compiler in ("tvm", "gcc", "clang")
        return self.optimised or self.compiler != "xla"

    @property
    def target(self) -> Target:
        """How the C part of the program is built."""
        processor = PROCESSORS[self.processor]
        compiler = "clang" if self.compiler == "clang" else "gcc"
        level = (
            "-O2" if self.compiler not in ("gcc", "clang") else "-O3" if self.optimised else "-O0"
        )
        return Target(processor.isa, processor.cpu, compiler, level)
