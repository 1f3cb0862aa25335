"""A Hessian or a scatter matrix in a model file, in whichever structure it was kept."""

from oddsmith.arrays import Floats, Integers
from oddsmith.covariance import (
    Curvature,
    Diagonal,
    Full,
    Kronecker,
    LowRank,
    Sparse,
    SparseStructure,
)
from oddsmith.covariance.pattern import Lower, Pattern
from oddsmith.designs import Arrow
from oddsmith.errors import InputError
from oddsmith.storage.fields import Node, take


def write_curvature(curvature: Curvature) -> Node:
    match curvature:
        case Full(arrow, outputs):
            return {
                "structure": "full",
                "columns": arrow.columns,
                "diagonal_tail": arrow.tail,
                "outputs": outputs,
            }
        case Sparse(SparseStructure(pattern), border, values):
            return {
                "structure": "sparse",
                "order": pattern.order,
                "head": pattern.head,
                "starts": pattern.links.starts,
                "rows": pattern.links.rows,
                "outputs": pattern.outputs,
                "border": border,
                "values": values,
            }
        case LowRank(root, diagonal):
            return {"structure": "low_rank", "root": root, "diagonal": diagonal + 0 * root[0]}
        case Diagonal(sums, squares):
            return {"structure": "diagonal", "sums": sums, "squares": squares}
        case Kronecker(classes, features, span, within_span):
            return {
                "structure": "kronecker",
                "classes": classes,
                "features": features,
                "span": span,
                "within_span": within_span,
            }
    raise TypeError(f"The model file has no structure for a {type(curvature).__name__}.")


def read_curvature(node: Node) -> Curvature:
    match node["structure"]:
        case "full":
            arrow = Arrow(take(node, "columns", Floats), take(node, "diagonal_tail", Floats))
            return Full(arrow, take(node, "outputs", int))
        case "sparse":
            return _read_sparse(node)
        case "low_rank":
            root = take(node, "root", Floats)
            diagonal = take({"diagonal": 0 * root[0]} | node, "diagonal", Floats)
            return LowRank(root, diagonal.reshape(root.shape[1]))
        case "diagonal":
            return Diagonal(take(node, "sums", Floats), take(node, "squares", Floats))
        case "kronecker":
            return Kronecker(
                take(node, "classes", Floats),
                take(node, "features", Floats),
                take(node, "span", Floats | None),
                take(node, "within_span", Floats | None),
            )
    raise InputError(f"a matrix has the unknown structure {node['structure']!r}")


def _read_sparse(node: Node) -> Sparse:
    links = Lower(take(node, "starts", Integers), take(node, "rows", Integers))
    order, head = take(node, "order", Integers), take(node, "head", int)
    pattern = Pattern(order, head, links, take(node, "outputs", int))
    pattern.require_sound()
    border, values = take(node, "border", Floats), take(node, "values", Floats)
    shape = pattern.dimensions * len(order), pattern.dimensions * head
    if border.shape != shape or values.shape != pattern.unknowns.rows.shape:
        raise InputError("the Hessian does not match its pattern")
    return Sparse(SparseStructure(pattern), border, values)
