"""A formula's bar terms in a fit: their units, what can be identified, and their scales."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.designs import Layout, Rows
from oddsmith.designs.layout import Bar
from oddsmith.designs.selection import selected
from oddsmith.errors import InputError
from oddsmith.features.model_frame import ModelFrame
from oddsmith.features.schema import Schema
from oddsmith.likelihoods import Likelihood
from oddsmith.models.options import Options
from oddsmith.objectives import Dataset
from oddsmith.priors import Prior
from oddsmith.priors.correlation import correlations


def effects_units(layout: Layout, data: Dataset) -> list[Floats]:
    """For each bar, the variance by which each effect is standardised. An intercept's is one."""
    mean, variance, found = data.moments.mean, data.moments.variance, []
    for bar in layout.bars:
        squares = (variance + mean**2)[bar.columns].sum(axis=1)
        units = squares - mean[bar.columns].sum(axis=1) ** 2
        for effect, constant in zip(bar.effects, units <= 1e-13 * squares, strict=True):
            if constant and effect != "Intercept":
                raise InputError(
                    f"({effect} | {bar.grouping}) cannot be identified: {effect!r} is the same in "
                    "every row."
                )
        found.append(np.where(np.equal(bar.effects, "Intercept"), 1, units))
    return found


def require_identified(frame: ModelFrame, likelihood: Likelihood, options: Options) -> None:
    target = frame.require_rows()
    if frame.schema.layout.bars and likelihood.within_sets:
        raise InputError("A conditional model takes no terms with a bar: its sets are its groups.")
    for bar in frame.schema.layout.bars:
        name, count = f"({' + '.join(bar.effects)} | {bar.grouping})", bar.columns.shape[1] - 1
        if count == 1:
            raise InputError(
                f"{name} cannot be identified: {bar.grouping!r} has one group, which shows nothing "
                "of how groups differ. Leave the term out."
            )
        if count < target.n_rows or "Intercept" not in bar.effects:
            continue
        single = target.weight == target.n_rows and (target.classes or target.extremes == (0, 1))
        if options.fixed_dispersion is None or (single and not target.fractional):
            raise InputError(
                f"{name} cannot be identified: every row is a group of its own, so its scale "
                "cannot be told from the rows' noise. Leave the term out."
            )


def without_groups(data: Dataset, layout: Layout) -> Dataset:
    columns = np.flatnonzero(~layout.grouped)

    def narrowed(rows: Rows) -> Rows:
        return replace(rows, design=selected(rows.design, columns))

    profile = data.profile._replace(width=len(columns))
    return replace(data, source=data.source.map(narrowed), profile=profile)


def component_names(layout: Layout) -> Iterator[str]:
    for bar in layout.bars:
        yield from (f"sd({effect} | {bar.grouping})" for effect in bar.effects)
        yield from (
            f"cor({a}, {b} | {bar.grouping})" for a, b in itertools.combinations(bar.effects, 2)
        )


def components(schema: Schema, prior: Prior, theta: Floats) -> Floats:
    """The scales and correlations under each draw of θ, in the data's units and at their origin."""
    bars, joints, found = schema.layout.bars, iter(prior.correlations), []
    first = len(prior.blocks) - sum(len(bar.effects) for bar in bars)
    for bar in bars:
        size = len(bar.effects)
        units = [block.units[0] for block in prior.blocks[first : first + size]]
        root = np.sqrt(np.exp(theta[..., first : first + size]) / units)[..., None, :]
        partials = theta[..., next(joints).parts[size:] if size > 1 else []]
        root = _to_origin(schema, bar) * root
        covariance = root @ correlations(partials, size) @ root.mT
        scales, (a, b) = np.sqrt(np.diagonal(covariance, 0, -2, -1)), np.triu_indices(size, 1)
        found += [scales, covariance[..., a, b] / (scales[..., a] * scales[..., b])]
        first += size
    return np.concatenate(found, axis=-1)


def _to_origin(schema: Schema, bar: Bar) -> Floats:
    matrix, own = schema.encoder.to_user_origin, bar.columns[:, 0]
    return np.eye(len(own)) if matrix is None else matrix[own][:, own].toarray()
