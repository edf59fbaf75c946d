"""xla_compile.py FOLDER TRIPLE CPU: compiles FOLDER/net.onnx to FOLDER/graph.o and graph.h.

It is a program of its own because TensorFlow needs another environment than the other compilers.
"""

import os
import sys
from pathlib import Path
from typing import Any

import onnx
import tensorflow as tf
from onnx.helper import get_attribute_value
from onnx.numpy_helper import to_array
from tensorflow.python._pywrap_tfcompile import Compile


def padded(x: Any, pads: list[int]) -> Any:
    return tf.pad(x, [[0, 0], pads[::2], pads[1::2], [0, 0]]) if any(pads) else x


def convert(node: onnx.NodeProto, x: list[Any]) -> Any:
    """The operators of the table's classifiers, on tensors whose channels are last."""
    given = {attribute.name: get_attribute_value(attribute) for attribute in node.attribute}
    strides = [1, *given.get("strides", []), 1]
    match node.op_type:
        case "Conv":
            image = padded(x[0], given["pads"])
            if given["group"] == 1:
                y = tf.nn.conv2d(image, x[1].transpose(2, 3, 1, 0), strides, "VALID")
            else:
                y = tf.nn.depthwise_conv2d(image, x[1].transpose(2, 3, 0, 1), strides, "VALID")
            return y + x[2] if len(x) > 2 else y
        case "MaxPool" if not any(given["pads"]):
            return tf.nn.max_pool2d(x[0], given["kernel_shape"], strides, "VALID")
        case "BatchNormalization":
            return tf.nn.batch_normalization(
                x[0], x[3], x[4], x[2], x[1], given.get("epsilon", 1e-5)
            )
        case "GlobalAveragePool":
            return tf.reduce_mean(x[0], [1, 2], keepdims=True)
        case "Flatten":
            return tf.reshape(tf.transpose(x[0], [0, 3, 1, 2]), [1, -1])
    plain = {
        "Add": tf.add,
        "Clip": tf.clip_by_value,
        "MatMul": tf.matmul,
        "Relu": tf.nn.relu,
        "Softmax": tf.nn.softmax,
    }
    return plain[node.op_type](*x)


def main() -> None:
    folder, triple, cpu = Path(sys.argv[1]), *sys.argv[2:]
    source = onnx.load(folder / "net.onnx").graph
    shape = [dimension.dim_value for dimension in source.input[0].type.tensor_type.shape.dim]
    values: dict[str, Any] = {tensor.name: to_array(tensor) for tensor in source.initializer}
    with tf.Graph().as_default() as graph:
        image = tf.compat.v1.placeholder(tf.float32, shape, "input")
        values[source.input[0].name] = tf.transpose(image, [0, 2, 3, 1])
        for node in source.node:
            values[node.output[0]] = convert(node, [values[name] for name in node.input])
        tf.identity(values[source.output[0].name], "output")
    (folder / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
    dimensions = " ".join(f"dim {{ size: {length} }}" for length in shape)
    (folder / "config.pbtxt").write_text(
        f'feed {{ id {{ node_name: "input" }} shape {{ {dimensions} }} }}\n'
        'fetch { id { node_name: "output" } }\n'
    )
    os.chdir(folder)
    Compile(
        graph="graph.pb",
        config="config.pbtxt",
        target_triple=triple,
        target_cpu=cpu,
        entry_point="run_graph",
        cpp_class="Graph",
        out_function_object="graph.o",
        out_metadata_object="metadata.o",
        out_header="graph.h",
    )


if __name__ == "__main__":
    main()
