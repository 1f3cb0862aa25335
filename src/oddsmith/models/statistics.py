"""The figures that a fitted model keeps for its summary."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class FitStatistics:
    """What is known of a fit beyond its coefficients. `None` is for what it does not have."""

    n_rows: int
    observations: float  # the rows, or their summed weights if those are frequencies
    left_out: dict[str, int] = field(default_factory=dict)
    fingerprint: int = 0
    stopped: str | None = None  # why, if it did not converge
    history: tuple[float, ...] = ()
    log_likelihood: float | None = None
    log_evidence: float | None = None
    flat_directions: int = 0
    deviance: float | None = None
    null_deviance: float | None = None
    parameters: float | None = None  # the coefficients that the data determine
    extra_parameters: int = 0  # a dispersion, a shape or a noise rate
    pearson: float | None = None  # the sum of squares that a dispersion was learnt from
    nuisance_std: float | None = None
    errors: str = "observed"
    weights: str = "frequency"
    n_groups: int = 0  # clusters, or a survey's sampling units
    n_strata: int = 0
    aliased: tuple[int, ...] = ()
    on_edge: bool = False  # of the link's range
    reach: tuple[float, float] | None = None  # the least and greatest linear score, less offsets
    overdispersion: float | None = None  # Pearson's statistic over what the model expects of it
    balance: float | None = None  # the plug-in total over the targets', where they can differ
    empty_cells: tuple[int, ...] = ()  # the columns of crossed levels that no row has
    # The score test of parallel thresholds and its degrees of freedom, by term and under 0 for all
    parallel: dict[int, tuple[float, int]] = field(default_factory=dict)
    sets: dict[str, int] = field(default_factory=dict)  # those used, and those left out by why
    target_mean: tuple[float, ...] = ()  # or each class's share, before any class weights
    null_intercept: float | None = None  # beside an offset, that of the model with no terms

    @property
    def dropped(self) -> list[int]:
        """The `aliased` columns that users asked for. Rows in sets never have an intercept."""
        return [j for j in self.aliased if j or not self.sets]
