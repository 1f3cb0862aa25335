"""Draw the ideas behind oddsmith. Needs the `plot` extra.

    python examples/ideas.py [FOLDER]

writes ideas.png and readme.png into FOLDER, by default the current one.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from pyarrow import csv
from scipy import integrate, special
from sklearn.datasets import make_circles
from sklearn.exceptions import ConvergenceWarning

import oddsmith as od

BLUE, ORANGE, GREEN, GREY = "#0072B2", "#D55E00", "#009E73", "#777777"
LEGEND = {"fontsize": "small", "frameon": False}


def scatter(ax: Axes, X: np.ndarray, y: np.ndarray) -> None:
    for label, (colour, marker) in enumerate([(BLUE, "o"), (ORANGE, "s")]):
        ax.plot(*X[y == label].T, marker, color=colour, markersize=3.5, markeredgewidth=0)


def fishers_direction(ax: Axes) -> None:
    y = np.repeat([0, 1], 120)
    X = np.random.default_rng(0).multivariate_normal([0, 0], [[1.5, 1.2], [1.2, 1.2]], len(y))
    X[:, 0] += 2.4 * y - 1.2
    model = od.FisherDiscriminant(shrinkage=0).fit(X, y)
    scatter(ax, X, y)
    for name, direction, colour, dashes in [
        ("Fisher's direction", model.components_[0], "black", "-"),
        ("Difference of means", model.means_[1] - model.means_[0], GREY, "--"),
    ]:
        errors = np.mean(((X - X.mean(axis=0)) @ direction > 0) != y)
        label = f"{name}: {errors:.0%} wrong"
        ax.axline(
            X.mean(axis=0), slope=direction[1] / direction[0], c=colour, ls=dashes, label=label
        )
    ax.set(title="Fisher allows for the classes' shape", xlabel="$x_1$", ylabel="$x_2$")
    ax.set(aspect="equal", xlim=(-5.5, 5.5), ylim=(-5, 3.6))
    ax.legend(loc="lower left", fontsize="small", edgecolor="none", framealpha=1)


def gaussian_bases(inputs: Axes, features: Axes) -> None:
    X, y = make_circles(160, noise=0.08, factor=0.4, random_state=0)
    basis = od.GaussianBasis(centers=[[0, 0], [-0.8, -0.8]], width=0.7).fit(X)
    model = od.LogisticRegression().fit(basis.transform(X), y)
    grid = np.stack(np.meshgrid(*[np.linspace(-1.3, 1.3, 100)] * 2))
    odds = model.decision_function(basis.transform(grid.reshape(2, -1).T)).reshape(100, 100)
    scatter(inputs, X, y)
    inputs.contour(*grid, odds, [0], colors="black")
    inputs.plot(*basis.centers_.T, "+", color="black", markersize=12, label="Centres of two bases")
    inputs.set(title="No line separates these classes…", xlabel="$x_1$", ylabel="$x_2$")
    inputs.set_ylim(top=1.55)
    inputs.legend(loc="upper right", **LEGEND)
    scatter(features, basis.transform(X), y)
    (first, second), intercept = model.coef_[0], model.intercept_[0]
    features.axline((-intercept / first, 0), slope=-first / second, color="black")
    features.set(
        title="…but one does, after Gaussian bases", xlabel=r"$\phi_1$", ylabel=r"$\phi_2$"
    )


def separation(ax: Axes) -> None:
    x = np.array([-3, -2.2, -1.5, -1, -0.4, 0.5, 0.9, 1.6, 2.3, 3])
    y, grid = (x > 0).astype(int), np.linspace(-3.2, 3.2, 400)
    for weight in (5, 12, 60):  # each fits better than the last, so prior=None raises an error
        (steep,) = ax.plot(grid, special.expit(weight * grid), "--", color=GREY, linewidth=1)
    steep.set_label("None: ever steeper")
    model = od.LogisticRegression("weak").fit(x[:, None], y)
    ax.plot(grid, model.predict_proba(grid[:, None])[:, 1], color=GREEN, label="Weak")
    ax.fill_between(grid, *model.predict_interval(grid[:, None]), color=GREEN, alpha=0.15, lw=0)
    scatter(ax, np.column_stack([x, y]), y)
    ax.set(title="Separated classes need a prior", xlabel="$x$", ylabel="Probability")
    ax.legend(loc="lower right", title="Prior", **LEGEND)


def newton_against_gradient(ax: Axes) -> None:
    random = np.random.default_rng(0)
    X = random.normal(size=(300, 5)) + 2 * random.normal(size=(300, 1))
    y = random.random(300) < special.expit(X @ [1.5, -1, 0.5, -0.5, 0])
    for solver in ("newton", "gradient"):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model = od.LogisticRegression(None, solver=solver, max_iter=2000).fit(X, y)
        od.plots.trace(model, ax=ax)
    ax.set_title("Newton's method needs few steps")


def laplace_approximation(ax: Axes) -> None:
    def log_f(z: np.ndarray) -> np.ndarray:
        return -(z**2) / 2 + special.log_expit(20 * z + 4)

    gaussian, grid = od.laplace(lambda z: log_f(z[0]), [0.5]), np.linspace(-2.5, 3.5, 400)
    density = np.exp(log_f(grid))
    density /= integrate.trapezoid(density, grid)
    bell = np.exp(-(((grid - gaussian.mean) / gaussian.std) ** 2) / 2)
    ax.fill_between(grid, density, color=BLUE, alpha=0.3, linewidth=0, label="The density")
    ax.plot(grid, bell / (gaussian.std * np.sqrt(2 * np.pi)), color=ORANGE, label="Laplace")
    ax.set(title="Laplace matches the peak's curvature", xlabel="$z$", ylabel="Density")
    ax.legend(loc="upper right", **LEGEND)


def sigmoid_against_probit(ax: Axes) -> None:
    a = np.linspace(-7, 7, 300)
    ax.plot(a, special.expit(a), color=BLUE, label=r"Sigmoid, $\sigma(a)$")
    probit = special.ndtr(a * np.sqrt(np.pi / 8))
    ax.plot(a, probit, "--", color=ORANGE, label=r"Probit of $a\sqrt{\pi/8}$")
    ax.set(title="The probit is close, but for its tails", xlabel="$a$", ylabel="Probability")
    ax.legend(loc="upper left", **LEGEND)
    tail = ax.inset_axes((0.68, 0.12, 0.3, 0.42), yscale="log", yticks=[1e-5, 1e-3, 1e-1])
    tail.plot(a[a < -2], special.expit(a[a < -2]), color=BLUE)
    tail.plot(a[a < -2], probit[a < -2], "--", color=ORANGE)
    tail.minorticks_off()
    tail.tick_params(labelsize="x-small")


def plug_in_against_averaged(plug_in: Axes, averaged: Axes) -> None:
    y = np.repeat([0, 1], 15)
    X = np.random.default_rng(3).normal(size=(30, 2)) + 2.4 * y[:, None] - 1.2
    model = od.LogisticRegression().fit(X, y)
    grid = np.stack(np.meshgrid(*[np.linspace(-7, 7, 120)] * 2))
    for ax, method, title in [
        (plug_in, "plug_in", "One estimate is as sure far away…"),
        (averaged, "auto", "…but the posterior's average is not"),
    ]:
        chances = model.predict_proba(grid.reshape(2, -1).T, method=method)[:, 1]
        lines = ax.contour(
            *grid,
            chances.reshape(120, 120),
            [0.05, 0.25, 0.5, 0.75, 0.95],
            colors=GREY,
            linewidths=1,
        )
        ax.clabel(lines, fontsize="x-small")
        scatter(ax, X, y)
        ax.set(title=title, xlabel="$x_1$", ylabel="$x_2$")


def ideas() -> Figure:
    figure = Figure((12, 10), layout="constrained")
    top, middle, bottom = figure.subplots(3, 3)
    fishers_direction(top[0])
    gaussian_bases(top[1], top[2])
    separation(middle[0])
    newton_against_gradient(middle[1])
    laplace_approximation(middle[2])
    sigmoid_against_probit(bottom[0])
    plug_in_against_averaged(bottom[1], bottom[2])
    for ax in figure.axes:
        ax.spines[["top", "right"]].set_visible(False)
    return figure


def penguins() -> Figure:
    options = csv.ConvertOptions(strings_can_be_null=True)
    table = csv.read_csv(Path(__file__).with_name("penguins.csv"), convert_options=options)
    table = table.drop_null()
    species = od.LogisticRegression(formula="species ~ bill_length_mm + bill_depth_mm").fit(table)
    sex = od.LogisticRegression(formula="sex ~ species + body_mass_g + bill_depth_mm").fit(table)
    figure = Figure((10, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2)
    od.plots.decision_surface(species, table, ax=left).set_title("Which species?", loc="left")
    od.plots.effect(sex, table, "body_mass_g", ax=right).set_title("Which sex?", loc="left")
    left.get_legend().set_loc("lower right")
    return figure


if __name__ == "__main__":
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
    ideas().savefig(folder / "ideas.png", dpi=90)
    penguins().savefig(folder / "readme.png", dpi=120)
