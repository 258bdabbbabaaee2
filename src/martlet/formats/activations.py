"""Activation functions, written with the graph's operations. Each identity is exact in real numbers."""

from collections.abc import Callable

from martlet.model.builder import Builder, Value


def clip(b: Builder, x: Value, low: Value, high: Value) -> Value:
    return b.apply("min", b.apply("max", x, low), high)


def leaky_relu(b: Builder, x: Value, alpha: Value = 0.01) -> Value:
    return b.apply("sub", b.apply("relu", x), b.apply("mul", alpha, b.apply("relu", b.apply("neg", x))))


def elu(b: Builder, x: Value, alpha: float = 1.0) -> Value:
    below = b.apply("sub", b.apply("exp", b.apply("min", x, 0.0)), 1.0)
    return b.apply("add", b.apply("relu", x), b.apply("mul", alpha, below))


def selu(b: Builder, x: Value, alpha: float = 1.6732632423543772, gamma: float = 1.0507009873554805) -> Value:
    return b.apply("mul", gamma, elu(b, x, alpha))


def celu(b: Builder, x: Value, alpha: float = 1.0) -> Value:
    return b.apply("mul", alpha, elu(b, b.apply("div", x, alpha)))


def hard_sigmoid(b: Builder, x: Value, alpha: float = 1 / 6, beta: float = 0.5) -> Value:
    return clip(b, b.apply("add", b.apply("mul", x, alpha), beta), 0.0, 1.0)


BY_NAME: dict[str, Callable[..., Value]] = {
    "Identity": lambda b, x: x,
    "ReLU": lambda b, x: b.apply("relu", x),
    "Tanh": lambda b, x: b.apply("tanh", x),
    "Sigmoid": lambda b, x: b.apply("sigmoid", x),
    "Softplus": lambda b, x: b.apply("softplus", x),
    "LeakyReLU": leaky_relu,
    "ELU": elu,
    "CELU": celu,
    "SELU": selu,
    "SiLU": lambda b, x: b.apply("mul", x, b.apply("sigmoid", x)),
    "Mish": lambda b, x: b.apply("mul", x, b.apply("tanh", b.apply("softplus", x))),
    "LogSigmoid": lambda b, x: b.apply("neg", b.apply("softplus", b.apply("neg", x))),
    "Softsign": lambda b, x: b.apply("div", x, b.apply("add", b.apply("abs", x), 1.0)),
    "Tanhshrink": lambda b, x: b.apply("sub", x, b.apply("tanh", x)),
    "Hardtanh": lambda b, x: clip(b, x, -1.0, 1.0),
    "ReLU6": lambda b, x: clip(b, x, 0.0, 6.0),
    "Hardsigmoid": hard_sigmoid,
    "Hardswish": lambda b, x: b.apply("mul", x, hard_sigmoid(b, x)),
}
"""By their names in torch.nn, and with its defaults."""
