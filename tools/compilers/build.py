"""Takes a model to a stripped binary, and checks that the binary computes it."""

import platform
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from tools.netgen import toolchain
from tools.netgen.toolchain import Target

from .case import Array, Case, largest_error, tolerance
from .recipe import ENTRY, RUNTIME, Recipe
from .source import Source


class MiscompiledError(Exception):
    """The binary does not compute the model. That is the compiler's fault, not dnd-emu's."""


def buffers_header(source: Source) -> str:
    inputs = {f"input{i}": x.nbytes for i, x in enumerate(source.inputs[0])}
    outputs = {f"output{i}": x.nbytes for i, x in enumerate(source.outputs[0])}
    lines = [
        *(f"_Alignas(64) char {name}[{size}];" for name, size in (inputs | outputs).items()),
        f"void {ENTRY}();",
        f"#define INFER() {ENTRY}({', '.join(inputs | outputs)})",
        "#define FOR_INPUTS(X) " + " ".join(f"X({name})" for name in inputs),
        "#define FOR_OUTPUTS(X) " + " ".join(f"X({name})" for name in outputs),
    ]
    return "\n".join(lines) + "\n"


# The compilers take seconds to import, and judging needs neither, so each is imported where used.
@lru_cache(maxsize=1)
def generate_c(source: Source) -> str:
    from emx_onnx_cgen.compiler import Compiler, CompilerOptions

    options = CompilerOptions(model_name=ENTRY, large_weight_threshold=0)
    return str(Compiler(options).compile(source.model))


def check_outputs(found: list[Array], expected: list[Array]) -> None:
    for y, x in zip(found, expected, strict=True):
        if (error := largest_error(y, x)) > tolerance(x):
            raise MiscompiledError(f"the compiled program is off by {error:.3g}")


def is_native(target: Target) -> bool:
    return target.isa.replace("-", "_") == platform.machine()


def check_objects(source: Source, target: Target, objects: list[Path], folder: Path) -> None:
    """Links the network's objects into a Linux program, and runs it on the first sample."""
    flags = [*target.cpu_flags, "-O1", "-DPIPED", f"-I{folder}", "-static"]
    flags += ["-nostartfiles", "--specs=nano.specs", "--specs=nosys.specs"] * target.is_firmware
    program = folder / "piped"
    toolchain.run_tool(
        target.tool("gcc"), *flags, RUNTIME / "main.c", *objects, "-lm", "-o", program
    )
    machine = {"thumb": "arm", "aarch64": "aarch64", "x86-64": "x86_64"}[target.isa]
    emulator = [] if is_native(target) else [f"qemu-{machine}", "-cpu", "max"]
    given, expected = source.inputs[0], source.outputs[0]
    written = toolchain.run_tool(*emulator, program, stdin=b"".join(x.tobytes() for x in given))
    starts = np.cumsum([0, *(x.nbytes for x in expected)])
    found = [np.frombuffer(written, x.dtype, x.size, starts[i]) for i, x in enumerate(expected)]
    check_outputs(found, expected)


def build_program(source: Source, recipe: Recipe, path: Path) -> int:
    """Returns the entry's address."""
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        target = replace(recipe.target, extra_flags=f"-I{folder}")
        (folder / "buffers.h").write_text(buffers_header(source))
        if recipe.compiler == "tvm":
            from .tvm_build import export_kernels

            files = export_kernels(source.model, recipe, folder)
        elif recipe.compiler == "iree":
            from .iree_build import export_library

            files = export_library(source.model, recipe, folder)
        elif recipe.compiler == "xla":
            from .xla_build import export_object

            files = export_object(source.model, recipe, folder)
        else:
            files = [folder / "net.c"]
            files[0].write_text(generate_c(source))
        main, *objects = (
            toolchain.compile_object(target, file, folder) if file.suffix == ".c" else file
            for file in [RUNTIME / "main.c", *files]
        )
        check_objects(source, target, objects, folder)
        toolchain.link(target, [main, *objects], folder / "program")
        toolchain.run_tool(target.tool("objcopy"), "--strip-all", folder / "program", path)
        return toolchain.read_symbols(target, folder / "program")[ENTRY]


def build_module(source: Source, recipe: Recipe, path: Path) -> None:
    from .tvm_build import export_module, run_module

    export_module(source.model, recipe, path)
    if is_native(recipe.target):  # TVM's package has a runtime for the host alone
        check_outputs(run_module(path, source.inputs[0]), source.outputs[0])


def build(source: Source, recipe: Recipe, case: Case) -> None:
    if recipe.compiler == "module":
        build_module(source, recipe, case.folder / "net.so")
        arguments = ["net.so"]
    else:
        entry = build_program(source, recipe, case.folder / "net.elf")
        arguments = ["net.elf", "--entry", hex(entry)]
    case.save(recipe.compiler, arguments, source.inputs, source.outputs)
