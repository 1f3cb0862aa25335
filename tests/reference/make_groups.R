# Prints the figures that tests/groups/test_posterior.py holds from lme4.
library(lme4)
fit <- lmer(y ~ service + (1 | s) + (1 | d), InstEval)
print(coef(summary(fit))[, 1:2], digits = 6)
print(VarCorr(fit), digits = 6)
