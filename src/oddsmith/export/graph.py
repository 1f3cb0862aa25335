"""The algebra as an ONNX graph. Every value is a matrix of doubles, with a row for each row."""

import json
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from oddsmith.arrays import Floats
from oddsmith.errors import InputError
from oddsmith.export.algebra import Algebra, Levels, Operand, Operator, Symbol
from oddsmith.export.prediction import Prediction
from oddsmith.features.terms import MISSING
from oddsmith.sources.raw import Kind

OPSETS = {"": 19, "ai.onnx.ml": 4}  # the first in which LabelEncoder takes doubles
ROWS = "rows"


class Graph(Algebra):
    """A node is the name of a value. An input has its column's name, after a mark that is taken
    off at the end, so that no name of the user's can be mistaken for one of ours."""

    def __init__(self) -> None:
        self.inputs: dict[str, onnx.ValueInfoProto] = {}
        self.nodes: dict[bytes, onnx.NodeProto] = {}
        self.constants: dict[bytes, onnx.TensorProto] = {}

    def write(self, prediction: Prediction) -> onnx.ModelProto:
        names, position = prediction.target.names, prediction.position
        if prediction.every_class:
            if len(prediction.coefficients) > 1:
                scores = prediction.predictor(prediction.coefficients)
                result = prediction.checked(self._emit("Softmax", scores, axis=1))
            else:
                result = self._emit("Concat", *map(prediction.value, range(len(names))), axis=1)
            shape: list[str | int] = [ROWS, len(names)]
        else:
            result = self._emit("Squeeze", prediction.value(position), np.array([1]))
            shape, names = [ROWS], [] if position is None else [names[position]]
        opsets = [helper.make_opsetid(*opset) for opset in OPSETS.items()]
        model = helper.make_model(
            self._named(result, prediction.quantity, shape),
            opset_imports=opsets,
            ir_version=helper.find_min_ir_version_for(opsets),
            producer_name="oddsmith",
            doc_string=prediction.notice,
        )
        readings = {
            name: vars(reading) | {"levels": sorted(reading.levels)}
            for name, reading in prediction.model.schema.readings.items()
            if name in self.inputs
        }
        notes = {"classes": json.dumps(names), "readings": json.dumps(readings)}
        helper.set_model_props(model, {"prediction": "plug-in", **notes})
        return model

    def _named(self, result: Symbol, output: str, shape: list[str | int]) -> onnx.GraphProto:
        if not self.inputs:
            raise InputError("The model uses no column, so a graph of it would have no input.")
        prefix = "_"
        while any(name.startswith(prefix) for name in self.inputs):
            prefix += "_"
        output = prefix + output if output in self.inputs else output

        def final(name: str) -> str:
            if name == result.node:
                return output
            return name[1:] if name.startswith("=") else prefix + name

        for node in self.nodes.values():
            node.input[:], node.output[:] = map(final, list(node.input)), [final(node.output[0])]
        for constant in self.constants.values():
            constant.name = final(constant.name)
        return helper.make_graph(
            list(self.nodes.values()),
            "oddsmith",
            list(self.inputs.values()),
            [helper.make_tensor_value_info(output, TensorProto.DOUBLE, shape)],
            list(self.constants.values()),
        )

    def _emit(self, operator: str, *operands: Operand | NDArray[Any], **options: Any) -> Symbol:
        """What was asked for before is not computed again."""
        node = helper.make_node(operator, list(map(self._name, operands)), [], **options)
        if (known := self.nodes.setdefault(node.SerializeToString(), node)) is node:
            node.output.append(f"{operator}{len(self.nodes)}")
        return Symbol(self, known.output[0])

    def _name(self, operand: Operand | NDArray[Any]) -> str:
        if isinstance(operand, Symbol):
            return str(operand.node)
        # Not a scalar, which onnxruntime would round to float32 and fuse into a product.
        array = operand if isinstance(operand, np.ndarray) else np.full((1, 1), float(operand))
        tensor = numpy_helper.from_array(array)
        if (known := self.constants.setdefault(tensor.SerializeToString(), tensor)) is tensor:
            tensor.name = f"constant{len(self.constants)}"
        return known.name

    def _input(self, name: str, held: int, meaning: str, *width: int) -> Symbol:
        wanted = helper.make_tensor_value_info(name, held, [ROWS, *width], meaning)
        if self.inputs.setdefault(name, wanted).type != wanted.type:
            raise InputError(f"The graph would need two inputs named {name!r}. Rename a column.")
        source = Symbol(self, f"={name}")
        return source if width else self._emit("Unsqueeze", source, np.array([1]))

    def apply(self, operator: Operator, *operands: Operand) -> Symbol:
        if operator == "Atan":  # onnxruntime has it only for float32
            angle = self._emit(operator, self._emit("Cast", *operands, to=TensorProto.FLOAT))
            return self._emit("Cast", angle, to=TensorProto.DOUBLE)
        return self._emit(operator, *operands)

    def number(self, column: str, kind: Kind) -> Symbol:
        meaning = {"time": "Days since 1970", "boolean": "0 or 1"}.get(kind, "A number")
        return self._input(column, TensorProto.DOUBLE, f"{meaning}. NaN is missing.")

    def matrix(self, width: int) -> list[Symbol]:
        return [self._input("X", TensorProto.DOUBLE, "The features.", width)]

    def linear(self, features: Sequence[Symbol], coefficients: Floats, constant: Floats) -> Symbol:
        if not features:
            return self._emit("Identity", constant[None])
        product = self._emit("MatMul", self._emit("Concat", *features, axis=1), coefficients)
        return self._emit("Add", product, constant[None]) if constant.any() else product

    def total(self, parts: Sequence[Symbol]) -> Symbol:
        return self._emit("Sum", *parts) if len(parts) > 1 else parts[0]

    def _encode(self, factor: Levels, values: NDArray[Any]) -> Symbol:
        """Each row's entry of `values`, which has one for each code and a last for missing."""
        if factor.kind == "text":
            column = self._input(factor.column, TensorProto.STRING, f"Text. {MISSING} is missing.")
            codes, held = dict.fromkeys([*factor.missing_text, MISSING], -1) | factor.codes, "O"
        else:
            column = self.number(factor.column, factor.kind)
            codes, held = {math.nan: -1} | factor.codes, "d"
        return self._emit(
            "LabelEncoder",
            column,
            domain="ai.onnx.ml",
            keys_tensor=numpy_helper.from_array(np.array(list(codes), held)),
            values_tensor=numpy_helper.from_array(values[list(codes.values())]),
            default_tensor=numpy_helper.from_array(values[[factor.unseen_level]]),
        )

    def _code(self, factor: Levels) -> Symbol:
        return self._encode(
            factor, np.array([*range(factor.unseen_level + 1), factor.missing], np.int64)
        )

    def look_up(self, factors: Sequence[Levels], coefficients: Floats) -> Symbol:
        codes = self._emit("Concat", *map(self._code, factors), axis=1)
        return self._emit("GatherND", coefficients, codes)

    def is_new(self, factor: Levels) -> Symbol:
        return self._encode(factor, np.append(np.zeros(factor.unseen_level), [1, 0])) > 0

    def is_missing(self, factor: Levels) -> Symbol:
        return self._encode(factor, np.append(np.zeros(factor.unseen_level), [0, 1])) > 0

    def unless(self, refusals: Sequence[Symbol], value: Symbol) -> Symbol:
        marks = self._emit("Concat", *refusals, axis=1).choose(1, 0)
        return (self._emit("ReduceSum", marks, np.array([1])) > 0).choose(math.nan, value)
