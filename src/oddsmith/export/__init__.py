"""A fitted model as a SQL expression or an ONNX graph. Both give the plug-in prediction.

The model's arithmetic is written once, in `predictor`, `functions` and `prediction`, against
`algebra`. Its two back ends, `sql` and `graph`, need the `export` extra and are imported on use.
"""

import json
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from oddsmith.atomic import atomic_write
from oddsmith.errors import InputError, import_extra
from oddsmith.export.prediction import Prediction
from oddsmith.features.batch import Reader
from oddsmith.features.terms import MISSING
from oddsmith.sources.raw import Raw, Reading, frame_of

if TYPE_CHECKING:
    import onnx

__all__ = ["onnx_inputs", "to_onnx", "to_sql"]


def to_sql(
    estimator: Any,
    dialect: str = "duckdb",
    *,
    label: Any = None,
    offset: str | float | None = None,
    exposure: str | float | None = None,
    columns: Sequence[str] | None = None,
) -> str:
    """The plug-in prediction, as text that can stand in ``SELECT ... FROM t``.

    It is the event's probability or the mean, and NULL for a row that the model would refuse.
    With more than two classes and no `label`, it is a list with a ``p_<class>`` for each.

    Parameters
    ----------
    estimator : a fitted regression or linear discriminant
    dialect : str
        Any of sqlglot's. Only "duckdb", "postgres" and "sqlite" are tested.
    label : optional
        The class whose probability is wanted.
    offset, exposure : str or float, optional
        The column that holds it, or its value: ``exposure=1`` gives a rate. By default the column
        named in fitting, or if it was given as values, one called ``offset`` or ``exposure``.
    columns : list of str, optional
        For a model that was fitted to an array. By default ``x0``, ``x1`` and so on.
    """
    import_extra("sqlglot", "export")
    from oddsmith.export.sql import Sql

    sql = Sql(dialect, columns)
    return sql.write(Prediction(estimator, sql, label, {"offset": offset, "exposure": exposure}))


def to_onnx(
    estimator: Any,
    path: str | os.PathLike[str] | None = None,
    *,
    label: Any = None,
    offset: str | float | None = None,
    exposure: str | float | None = None,
) -> "onnx.ModelProto":
    """The plug-in prediction as a graph, which is also written to `path` if there is one.

    It takes a vector for each column of a table (see `onnx_inputs`), or one matrix, ``X``. It gives
    the event's probability or the mean, and NaN for a row that the model would refuse. With more
    than two classes and no `label`, it gives a column for each. The options are as for `to_sql`.
    """
    import_extra("onnx", "export")
    from oddsmith.export.graph import Graph

    graph = Graph()
    roles = {"offset": offset, "exposure": exposure}
    model = graph.write(Prediction(estimator, graph, label, roles))
    if path is not None:
        with atomic_write(path) as stream:
            stream.write(model.SerializeToString())
    return model


def onnx_inputs(model: "onnx.ModelProto", table: Any) -> dict[str, NDArray[Any]]:
    """A dataframe's columns, as the graph of a model that was fitted to a table takes them."""
    if frame_of(table) is None:
        raise InputError("This needs a dataframe. An array goes to the graph as it is, as 'X'.")
    held = {wanted.name: wanted.type.tensor_type.elem_type for wanted in model.graph.input}
    text = import_extra("onnx", "export").TensorProto.STRING
    saved = json.loads(
        {note.key: note.value for note in model.metadata_props}.get("readings", "{}")
    )
    readings = {
        n: Reading(**how | {"levels": frozenset(how["levels"])}) for n, how in saved.items()
    }
    inputs = {}
    for name, column in (
        Reader(tuple(held), readings=readings).for_prediction(Raw(table)).features.items()
    ):
        if held[name] == text:
            inputs[name] = np.array([*column.names, MISSING], object)[column.coded.values]
        else:
            inputs[name] = np.asarray(column.numbers(), float)
    return inputs
