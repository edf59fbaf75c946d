"""XLA's ahead-of-time object, with its Eigen kernels and C that lays out its buffers."""

import re
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import onnx

from tools.netgen.toolchain import Target, run_tool

from .recipe import ENTRY, PROCESSORS, Recipe

PYTHON = (
    sys.executable if find_spec("tensorflow") else Path(__file__).parents[2] / ".venv/bin/python"
)
RUNTIME_SOURCES = (
    "service/cpu/runtime_single_threaded_conv2d.cc",
    "service/cpu/runtime_single_threaded_matmul_f32.cc",
)
# Only the kernel for one thread is made, which takes a fraction of the time.
CONVOLUTION = "CONV2D_INSTANTIATE_TEMPLATE(Eigen::DefaultDevice, float);\n"


@cache
def runtime_object(target: Target) -> bytes:
    script = "from importlib.util import find_spec; print(find_spec('tensorflow').origin)"
    package = Path(run_tool(PYTHON, "-c", script).decode().strip()).parent
    with TemporaryDirectory() as temporary:
        source, output = Path(temporary, "runtime.cc"), Path(temporary, "runtime.o")
        includes = [f'#include "{package}/xla_aot_runtime_src/xla/{x}"\n' for x in RUNTIME_SOURCES]
        source.write_text("".join(includes) + CONVOLUTION)
        flags = ["-std=c++17", "-O2", "-w", "-DNDEBUG", "-fpie", "-ffunction-sections"]
        flags += [*target.cpu_flags, "-DEIGEN_NEON_GEBP_NR=4", f"-I{package}/include"]
        run_tool(target.tool("g++"), *flags, "-c", source, "-o", output)
        return output.read_bytes()


def write_driver(header: str) -> str:
    """The header packs each buffer's size with its kind, and then names a parameter or a result."""
    buffers = re.findall(r"BufferInfo\([^(]*\{(\d+)ULL, ([~\d]+)U, ([~\d]+)U\}", header)
    lines = ["void run_graph(void *, void *, void *, void **, void *, void *);"]
    table = []
    for index, (packed, parameter, result) in enumerate(buffers):
        lines.append(f"_Alignas(64) static char buffer{index}[{int(packed) >> 2} + 1];")
        table.append(
            "input" if parameter == "0" else "output" if result == "0" else f"buffer{index}"
        )
    lines += [
        f"void {ENTRY}(char *input, char *output) {{",
        "    static void *options[32], *status[8];",
        f"    run_graph(0, options, 0, (void *[]){{{', '.join(table)}}}, status, 0);",
        "}",
    ]
    return "\n".join(lines) + "\n"


def stubs_for(target: Target, merged: Path) -> str:
    """Logging and thread pools play no part in an inference on one thread."""
    undefined = run_tool(target.tool("nm"), "-u", merged).decode().split()
    names = [name for name in undefined if re.match(r"_ZNK?(3tsl|3xla|4absl)|__xla", name)]
    return "".join(f"long {name}(void) {{ return 0; }}\n" for name in names)


def export_object(model: onnx.ModelProto, recipe: Recipe, folder: Path) -> list[Path]:
    """For a model with one input and one output."""
    processor, target = PROCESSORS[recipe.processor], recipe.target
    onnx.save(model, folder / "net.onnx")
    script = Path(__file__).with_name("xla_compile.py")
    one_thread = "XLA_FLAGS=--xla_cpu_multi_thread_eigen=false"
    run_tool(
        "env", one_thread, PYTHON, "-P", script, folder, processor.llvm_triple, processor.llvm_cpu
    )
    runtime, merged, driver = folder / "runtime.o", folder / "merged.o", folder / "driver.c"
    runtime.write_bytes(runtime_object(target))
    roots = ["--gc-sections", "-u", "run_graph"]
    run_tool(target.tool("ld"), "-r", *roots, folder / "graph.o", runtime, "-o", merged)
    driver.write_text(write_driver((folder / "graph.h").read_text()) + stubs_for(target, merged))
    library = run_tool(target.tool("g++"), "-print-file-name=libstdc++.a").decode().strip()
    return [driver, merged, Path(library)]
