"""Trace a wrapper to an ONNX model."""

import logging
import warnings

import numpy as np
import onnx
import torch
from onnx import numpy_helper

from plinspect_mm.deploy.metadata import METADATA_KEY, OnnxMetadata
from plinspect_mm.deploy.wrappers import OnnxWrapper

_EXAMPLE_SIZE_WH = (384, 320)
_MAX_FLOAT32_ELEMENTS = 2000  # biases and other small tensors keep their precision


def export_onnx(
    wrapper: OnnxWrapper, metadata: OnnxMetadata, half_weights: bool = False
) -> onnx.ModelProto:
    """Return the ONNX model of `wrapper`, with `metadata` stored in it.

    Args:
        half_weights: Store large weights as float16, with a cast back to float32.
    """
    model = _trace_wrapper(wrapper, metadata.canvas_wh)
    if half_weights:
        _store_weights_as_half(model.graph)
    onnx.helper.set_model_props(model, {METADATA_KEY: metadata.to_json()})
    return model


def _trace_wrapper(wrapper: OnnxWrapper, canvas_wh: tuple[int, ...] | None) -> onnx.ModelProto:
    divisor = wrapper.size_divisor
    width, height = canvas_wh or (side + -side % divisor for side in _EXAMPLE_SIZE_WH)
    inputs = torch.zeros(height, width, 3, dtype=torch.uint8), torch.tensor([width, height])
    shapes = dict(wrapper.batched_inputs)
    batches = [torch.zeros(2, *shape, dtype=torch.uint8) for shape in shapes.values()]
    batch_dims = [{0: torch.export.Dim(f'{name}_count')} for name in shapes]
    image_dims = {
        axis: divisor * dim if divisor > 1 else torch.export.Dim.DYNAMIC
        for axis, dim in enumerate(torch.export.dims('rows', 'columns'))
    }
    for name in ('torch.onnx', 'onnxscript', 'onnx_ir'):
        logging.getLogger(name).setLevel(logging.ERROR)
    with torch.no_grad(), warnings.catch_warnings(action='ignore'):
        program = torch.onnx.export(
            wrapper,
            (*inputs, *batches),
            input_names=['image', 'size_wh', *shapes],
            output_names=wrapper.output_names,
            dynamic_shapes=None if canvas_wh else (image_dims, None, *batch_dims),
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    # The exporter stores the source file of each node, which would leak local paths.
    graph = model.graph
    for proto in (graph, *graph.node, *graph.value_info, *graph.initializer):
        proto.ClearField('metadata_props')
    return model


def _store_weights_as_half(graph: onnx.GraphProto) -> None:
    for weight in graph.initializer:
        is_large = np.prod(weight.dims) > _MAX_FLOAT32_ELEMENTS
        if weight.data_type == onnx.TensorProto.FLOAT and is_large:
            name, half_name = weight.name, f'{weight.name}.half'
            values = numpy_helper.to_array(weight).astype(np.float16)
            weight.CopyFrom(numpy_helper.from_array(values, half_name))
            cast = onnx.helper.make_node('Cast', [half_name], [name], to=onnx.TensorProto.FLOAT)
            graph.node.insert(0, cast)
