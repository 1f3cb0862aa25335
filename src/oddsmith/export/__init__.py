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

from oddsmith.analysis.rating import RatingTable
from oddsmith.atomic import atomic_write
from oddsmith.errors import InputError, import_extra
from oddsmith.estimators.using import UsedRegression
from oddsmith.export.prediction import Prediction
from oddsmith.features.batch import Reader
from oddsmith.features.terms import MISSING
from oddsmith.models.options import require_number
from oddsmith.sources.raw import Raw, Reading, frame_of

if TYPE_CHECKING:
    import onnx

    from oddsmith.export.sql import Sql

__all__ = ["contributions_sql", "onnx_inputs", "reasons_sql", "to_onnx", "to_sql"]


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
    estimator : a fitted regression or linear discriminant, a rate table or a scorecard
        A table gives its rate or its points, from the numbers that it lists.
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
    sql, roles = _sql(dialect, columns), {"offset": offset, "exposure": exposure}
    if not isinstance(estimator, RatingTable):
        return sql.write(Prediction(estimator, sql, label, roles))
    if any(option is not None for option in (label, offset, exposure, columns)):
        raise InputError("Of a rate table or a scorecard, only the `dialect` can be chosen.")
    from oddsmith.export.tables import TableLookup

    return TableLookup(estimator, sql).write()


def contributions_sql(
    estimator: Any,
    dialect: str = "duckdb",
    *,
    label: Any = None,
    columns: Sequence[str] | None = None,
) -> str:
    """A select list with the columns of `contributions`. The options are as for `to_sql`."""
    sql = _sql(dialect, columns)
    from oddsmith.export.explaining import contributions

    prediction = Prediction(estimator, sql, None, dict.fromkeys(["offset", "exposure"]))
    return contributions(prediction, sql, label)


def reasons_sql(
    estimator: Any,
    table: str,
    top: int = 4,
    dialect: str = "duckdb",
    *,
    carry: Sequence[str] = (),
    label: Any = None,
    columns: Sequence[str] | None = None,
) -> str:
    """A whole query, for the columns of `reasons` in the rows of a `table` or "schema.table".

    A reason that a row lacks is NULL. `carry` names columns to copy, such as the table's key.
    """
    sql = _sql(dialect, columns)
    from oddsmith.export.explaining import reasons

    require_number("top", top, 0, 1001, whole=True)
    plain = estimator._without_offsets() if isinstance(estimator, UsedRegression) else estimator
    kept = [carry] if isinstance(carry, str) else carry
    return reasons(Prediction(plain, sql, None, {}), sql, label, table, top, kept)


def _sql(dialect: str, columns: Sequence[str] | None) -> "Sql":
    import_extra("sqlglot", "export")
    from oddsmith.export.sql import Sql

    return Sql(dialect, columns)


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
