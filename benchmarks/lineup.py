"""Every estimator, prior and posterior, with the peers that do its job.

Run as a script, this is a peer's stand-in for `oddsmith fit`.
"""

import sys
from dataclasses import dataclass, field

from . import rivals


@dataclass(frozen=True)
class Entry:
    family: str  # of the simulated target
    model: str  # as the command line names it
    rivals: dict
    options: dict = field(default_factory=dict)  # likewise


def _regression(family, prior, posterior="auto", peers=None, **options):
    usual = rivals.point_estimates if posterior == "mode" else rivals.with_errors
    options |= {"prior": prior, "posterior": posterior}
    if family in ("gamma", "inverse_gaussian"):
        options["link"] = "log"
    if posterior == "mode" and family in rivals.POWERS and family != "poisson":
        options["dispersion"] = 1.0
    label = ", ".join([family, prior, *[posterior] * (posterior != "auto")])
    return label, Entry(family, family, peers or usual(family), options)


LINEUP = dict(
    [
        *(_regression("logistic", "normal", kind) for kind in ["laplace", "diagonal", "ep"]),
        _regression("logistic", "ard"),
        _regression("logistic", "jeffreys", peers=rivals.firth()),
        *(
            _regression(family, prior, posterior)
            for family in ["logistic", "softmax", "probit", *rivals.POWERS, "negative_binomial"]
            for prior, posterior in [("normal", "mode"), ("none", "auto"), ("auto", "auto")]
            if prior != "normal" or family not in ("probit", "negative_binomial")
        ),
        ("fisher", Entry("softmax", "fisher", rivals.discriminant("shared"))),
        ("lda", Entry("softmax", "lda", rivals.discriminant("shared"))),
        ("qda", Entry("softmax", "qda", rivals.discriminant("per_class"))),
        ("naive_bayes", Entry("softmax", "naive_bayes", rivals.discriminant("diagonal"))),
    ]
)

if __name__ == "__main__":
    label, name, tol, path = sys.argv[1:]
    rivals.as_script(LINEUP[label].rivals, name, float(tol), path)
