from pathlib import Path

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure

import oddsmith as od

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture(scope="session")
def penguins():
    return pl.read_csv(EXAMPLES / "penguins.csv", null_values="NA")


@pytest.fixture(scope="session")
def complete(penguins):
    return penguins.drop_nulls()


@pytest.fixture(scope="session")
def sex(penguins):
    formula = "sex ~ species + body_mass_g + bill_depth_mm"
    return od.LogisticRegression(formula=formula, event="female").fit(penguins)


@pytest.fixture(scope="session")
def species(complete):
    return od.LogisticRegression(formula="species ~ bill_length_mm + bill_depth_mm").fit(complete)


@pytest.fixture(scope="session")
def policies():
    random = np.random.default_rng(0)
    town, years = random.integers(300, size=3000), random.uniform(0.5, 4, 3000)
    age = random.uniform(18, 80, 3000)
    claims = random.poisson(years * np.exp(random.normal(0, 0.6, 300)[town] - age / 50))
    return pl.DataFrame(
        {"claims": claims, "town": [f"t{code}" for code in town], "age": age, "years": years}
    )


@pytest.fixture(scope="session")
def claims(policies):
    return od.GLM("poisson", posterior="laplace").fit(policies, "claims", exposure="years")
