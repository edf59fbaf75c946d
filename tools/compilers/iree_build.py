"""IREE's static library of kernels, and C that dispatches them in place of its virtual machine."""

import re
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from iree.compiler import ir
from iree.compiler.tools import compile_file

from tools.netgen.toolchain import run_tool

from .recipe import ENTRY, PROCESSORS, RUNTIME, Recipe

# What only orders work, or checks it, means nothing to one thread.
IGNORED = ("stream.timepoint.", "stream.resource.dealloca", "stream.yield", "hal.", "util.return")


class Driver:
    """Turns a function of the stream dialect into C. A value is a number or a C expression."""

    def __init__(self, text: str) -> None:
        blobs = re.findall(r'^\s*"?([^\s"]+)"?: "0x[0-9A-F]{8}([0-9A-F]*)"', text, re.MULTILINE)
        self.resources = {name: bytes.fromhex(digits) for name, digits in blobs}
        self.values: dict[Any, Any] = {}
        self.exports: dict[str, tuple[int, list[int]]] = {}  # ordinal and workgroups
        self.arrays: list[str] = []
        self.lines: list[str] = []

    def bytes_of(self, element: str) -> bytes:
        if named := re.match(r'dense_resource<"?([^">]+)"?>', element):
            return self.resources[named[1]]
        dense = ir.Attribute.parse(element)
        return np.broadcast_to(np.array(dense), ir.ShapedType(dense.type).shape).tobytes()

    def array(self, size: int, contents: bytes = b"") -> str:
        name = f"array{len(self.arrays)}"
        values = " = {" + ",".join(map(str, contents)) + "}" if contents else ""
        self.arrays.append(
            f"_Alignas(64) static {'const ' * bool(contents)}char {name}[{size}]{values};"
        )
        return f"(char *){name}"

    def add_export(self, op: Any) -> None:
        counts = self.run(op.regions[0].blocks[0], [None])
        self.exports[op.attributes["sym_name"].value] = (len(self.exports), counts)

    def dispatch(self, op: Any, operands: list[Any]) -> None:
        ends = np.cumsum(list(op.attributes["operandSegmentSizes"]))
        _, constants, buffers, _, offsets, lengths = (
            operands[start:end] for start, end in zip([0, *ends], ends, strict=False)
        )
        ordinal, (x, y, z) = self.exports[op.attributes["entry_points"][0].value[-1]]
        bindings = [f"{buffer} + {offset}" for buffer, offset in zip(buffers, offsets, strict=True)]
        lists = (("uint32_t", constants), ("void *", bindings), ("size_t", lengths))
        arrays = ", ".join(
            f"({kind}[]){{{', '.join(map(str, [*items, 0]))}}}" for kind, items in lists
        )
        counts = f"1, 1, 1, {len(constants)}, {x}, {y}, {z}, 1, {len(buffers)}"
        self.lines.append(f"dispatch({ordinal}, (Dispatch){{{counts}, {arrays}}});")

    def evaluate(self, op: Any, x: list[Any]) -> list[Any]:
        match op.name:
            case "arith.constant":
                return [op.attributes["value"].value]
            case "util.buffer.constant":
                elements = str(op.attributes["value"]).splitlines()[1:-1]
                contents = b"".join(self.bytes_of(line.strip(" ,")) for line in elements)
                return [self.array(len(contents), contents)]
            case "stream.resource.try_map":
                return [True, f"{x[0]} + {x[1]}"]
            case "cf.cond_br":  # on whether the mapping worked
                self.run(op.successors[0], x[1:])
            case "cf.br":
                self.run(op.successors[0], x)
            case "stream.resource.alloca" | "stream.resource.alloc":
                return [self.array(x[0])]
            case "stream.timepoint.await":
                return x
            case "util.global.store":
                self.values[str(op.attributes["global"])] = x[0]
            case "util.global.load":
                return [self.values[str(op.attributes["global"])]]
            case "stream.tensor.import":
                return [x[0]]
            case "stream.tensor.export":
                self.lines.append(f"memcpy(output, {x[0]}, {x[-1]});")
            case "stream.cmd.execute" | "stream.cmd.concurrent":
                self.run(op.regions[0].blocks[0], x)
            case "stream.cmd.fill":
                size = op.operands[4].type.width // 8
                self.lines.append(f"fill({x[0]} + {x[2]}, {x[3]}, {x[4]}, {size});")
            case "stream.cmd.copy":
                self.lines.append(f"memcpy({x[3]} + {x[5]}, {x[0]} + {x[2]}, {x[6]});")
            case "stream.cmd.dispatch":
                self.dispatch(op, x)
            case name if not name.startswith(IGNORED):
                raise NotImplementedError(f"the C driver has no {name}")
        return []

    def run(self, block: Any, arguments: list[Any]) -> list[Any]:
        """Returns the operands of its last operation."""
        self.values.update(zip(block.arguments, arguments, strict=False))
        operands: list[Any] = []
        for view in block.operations:
            op = view.operation
            operands = [self.values.get(value) for value in op.operands]
            self.values.update(zip(op.results, self.evaluate(op, operands), strict=False))
        return operands

    def function(self, heading: str, op: Any, arguments: list[str]) -> str:
        self.lines = []
        self.run(op.regions[0].blocks[0], arguments)
        return "\n    ".join([heading + " {", *self.lines]) + "\n}"


def children(op: Any, name: str) -> list[Any]:
    return [x.operation for x in op.regions[0].blocks[0].operations if x.operation.name == name]


def write_driver(text: str, query: str) -> str:
    driver = Driver(text)
    with ir.Context():
        module = ir.Module.parse(text)
        for executable in children(module.operation, "hal.executable"):
            for variant in children(executable, "hal.executable.variant"):
                for export in children(variant, "hal.executable.export"):
                    driver.add_export(export)
        functions = [
            driver.function(f"__attribute__((constructor)) static void start{i}(void)", op, [])
            for i, op in enumerate(children(module.operation, "util.initializer"))
        ]
        heading = f"void {ENTRY}(char *input, char *output)"
        functions.append(
            driver.function(heading, children(module.operation, "util.func")[0], ["input"])
        )
    lines = [f"#define LIBRARY_QUERY {query}", f'#include "{RUNTIME / "iree.h"}"']
    return "\n".join([*lines, *driver.arrays, *functions]) + "\n"


def export_library(model: onnx.ModelProto, recipe: Recipe, folder: Path) -> list[Path]:
    """For a model with one input and one output."""
    processor, library = PROCESSORS[recipe.processor], folder / "kernels.o"
    source, imported, staged = folder / "net.onnx", folder / "net.mlir", folder / "staged.mlir"
    onnx.save(model, source)
    run_tool(sys.executable, "-m", "iree.compiler.tools.import_onnx", source, "-o", imported)
    flags = [
        "--iree-hal-target-device=local",
        "--iree-hal-local-target-device-backends=llvm-cpu",
        f"--iree-llvmcpu-target-triple={processor.llvm_triple}",
        f"--iree-llvmcpu-target-cpu={processor.llvm_cpu}",
        "--iree-llvmcpu-link-embedded=false",
        "--iree-llvmcpu-link-static",
        f"--iree-llvmcpu-static-library-output-path={library}",
        *(["--iree-opt-level=O3", "--iree-opt-data-tiling"] if recipe.optimised else []),
    ]
    stage = "executable-targets"
    compile_file(
        str(imported), extra_args=[*flags, f"--compile-to={stage}"], output_file=str(staged)
    )
    compile_file(str(staged), extra_args=[*flags, f"--compile-from={stage}"])
    query = re.findall(r"\w+_library_query", library.with_suffix(".h").read_text())[0]
    driver = folder / "driver.c"
    driver.write_text(write_driver(staged.read_text(), query))
    return [driver, library]
