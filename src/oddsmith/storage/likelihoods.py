"""A likelihood in a model file, under the names that users give its family and link."""

from typing import Any

from oddsmith.arrays import Floats
from oddsmith.errors import InputError
from oddsmith.likelihoods import Binomial, LabelNoise, Likelihood, Ordinal, Softmax, binomial
from oddsmith.likelihoods.conditional import ConditionalLogit
from oddsmith.likelihoods.families import FAMILIES, Family, NegativeBinomial, Tweedie
from oddsmith.likelihoods.links import LINKS
from oddsmith.likelihoods.ordinal import ordinal
from oddsmith.likelihoods.thresholds import THRESHOLDS, Distribution
from oddsmith.storage.fields import Node, take
from oddsmith.storage.options import read_option, write_option

_FAMILY_NAMES = {family: name for name, family in FAMILIES.items()}


def write_likelihood(likelihood: Likelihood) -> Node:
    match likelihood:
        case LabelNoise():
            noise = {"floors": likelihood.floors, "learnt": likelihood.learnt}
            return write_likelihood(likelihood.clean) | {"label_noise": noise}
        case Softmax():
            return {"family": "softmax", "classes": likelihood.classes}
        case Ordinal():
            return {"family": "ordinal", "link": likelihood.link.name, "gaps": likelihood.gaps}
        case ConditionalLogit():
            return {"family": "conditional_logit"}
        case Binomial(Distribution(law)) if link := write_distribution(law):
            return {"family": "binomial", "link": link}
        case Binomial(threshold) if threshold in THRESHOLDS.values():
            return {"family": "binomial", "link": threshold.name}
        case Family() if type(likelihood) in _FAMILY_NAMES:
            node: Node = {"family": _FAMILY_NAMES[type(likelihood)], "link": likelihood.link.name}
            if isinstance(likelihood, Tweedie):
                node |= {"power": likelihood.power}
            if isinstance(likelihood, NegativeBinomial):
                node |= {"shape": likelihood.shape, "shape_learnt": likelihood.learnt}
            return node
    raise InputError(f"A model file holds plain data only, so it cannot hold {likelihood!r}.")


def read_likelihood(node: Node) -> Likelihood:
    clean = _read_family(node)
    if (noise := node.get("label_noise")) is None:
        return clean
    if not isinstance(clean, Binomial | Softmax):
        raise InputError("only classes can have label noise")
    return LabelNoise(clean, tuple(take(noise, "floors", list[float])), take(noise, "learnt", bool))


def _read_family(node: Node) -> Likelihood:
    match node["family"], node.get("link", ""):
        case "softmax", _:
            return Softmax(take(node, "classes", int))
        case "ordinal", "logit" | "probit" | "cloglog" as link:
            return ordinal(link, take(node, "gaps", Floats).ravel())
        case "conditional_logit", _:
            return ConditionalLogit()
        case "binomial", dict(link):
            return binomial(Distribution(read_distribution(link)))
        case "binomial", link:
            return binomial(THRESHOLDS[link])
        case "tweedie", link:
            return Tweedie(LINKS[link], take(node, "power", float))
        case "negative_binomial", link:
            shape, learnt = take(node, "shape", float), take(node, "shape_learnt", bool)
            return NegativeBinomial(LINKS[link], shape, learnt)
    return FAMILIES[node["family"]](LINKS[node["link"]])


def write_distribution(value: Any) -> Node | None:
    """`None` unless `value` is one of `scipy.stats`'s continuous distributions, frozen or not."""
    if not (name := _scipy_name(value)):
        return None
    frozen = hasattr(value, "dist")
    return {
        "type": "scipy_distribution",
        "name": name,
        "arguments": write_option(list(value.args)) if frozen else None,
        "keywords": write_option(value.kwds) if frozen else None,
    }


def read_distribution(node: Node) -> Any:
    from scipy import stats

    if _scipy_name(law := getattr(stats, take(node, "name", str))) != node["name"]:
        raise InputError("the link is no SciPy distribution")
    if node["arguments"] is None:
        return law
    return law(*read_option(take(node, "arguments", list)), **read_option(node["keywords"]))


def _scipy_name(value: Any) -> str | None:
    law = getattr(value, "dist", value)
    if not hasattr(law, "logpdf"):  # which spares most saves a slow import
        return None
    from scipy import stats

    known = isinstance(law, stats.rv_continuous) and type(
        getattr(stats, law.name or "", None)
    ) is type(law)
    return law.name if known else None
