"""A demo of training: the synthetic level 0 trace of a small CNN, with a backward pass and no step marks."""

from pathlib import Path

from npuscope.demo.torch_trace import TorchTrace
from npuscope.schema.vocabulary import EVALUATION, PYTHON_FRAME, SEQUENCE_NUMBER

STEPS = 8
_LAYERS = (
    ("Conv2d_0", "aten::conv2d", "ConvolutionBackward0", "Conv2D1", "Conv2DBackpropFilter4", 900),
    ("ReLU_0", "aten::relu", "ReluBackward0", "Relu", "ReluGrad", 150),
    ("Conv2d_1", "aten::conv2d", "ConvolutionBackward0", "Conv2D2", "Conv2DBackpropFilter3", 1400),
    ("Linear_0", "aten::linear", "AddmmBackward0", "MatMulV2", "MatMulV2", 500),
)
"""Each module with its operator, its backward node, the kernels of those two, and the first kernel's microseconds."""
_GRADIENTS = {
    "aten::conv2d": "aten::convolution_backward",
    "aten::relu": "aten::threshold_backward",
    "aten::linear": "aten::mm",
}
_CALL_US, _BACKWARD_THREAD = 100, 3


def write_training_demo(folder: Path) -> Path:
    trace, now = TorchTrace(), 0
    for step in range(STEPS):
        layers, pass_us = list(enumerate(_LAYERS, step * len(_LAYERS))), _CALL_US * len(_LAYERS)
        trace.call("train.py(31): train_step", now, 2 * pass_us + 2 * _CALL_US, PYTHON_FRAME)
        trace.call("nn.Module: Net_0", now + 2, pass_us, PYTHON_FRAME)
        trace.call("net.py(14): forward", now + 4, pass_us - 4, PYTHON_FRAME)
        for number, (module, operator, _, kernel, _, device_us) in layers:
            trace.call(f"nn.Module: {module}", now + 10, 80, PYTHON_FRAME)
            trace.launch(operator, now + 20, 60, kernel, device_us, args={SEQUENCE_NUMBER: number})
            now += _CALL_US
        for number, (_, operator, node, _, kernel, device_us) in reversed(layers):
            trace.call(f"{EVALUATION}: {node}", now + 10, 80, tid=_BACKWARD_THREAD)
            trace.call(node, now + 15, 70, tid=_BACKWARD_THREAD, args={SEQUENCE_NUMBER: number})
            trace.launch(_GRADIENTS[operator], now + 20, 60, kernel, 2 * device_us, tid=_BACKWARD_THREAD)
            now += _CALL_US
        trace.call("Optimizer.step#SGD.step", now + 10, 80)
        trace.launch("aten::_foreach_add_", now + 20, 60, "ForeachAddList", 300)
        now = trace.busy_until + _CALL_US
    return trace.write(folder)
