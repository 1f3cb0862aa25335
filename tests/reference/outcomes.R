# Fits the ordinal and conditional cases. outcomes.py runs it in a folder of exported tables.
#
# Each case has table, formula, names, coef, se and log_likelihood. Thresholds come first.
#   clm     link, weights, and for the first five rows each class's probabilities, lower and upper;
#           drop1 (likelihood ratios by term), confint (profile) and nominal (the likelihood ratio
#           against a coefficient for each threshold, with its df)
#   clmm    by 15-point adaptive quadrature, with the random intercepts' sd
#   clogit  groups, null_log_likelihood and drop1; robust_se where every set has one event

library(ordinal)
library(survival)

read <- function(name) {
  rows <- read.csv(paste0(name, ".csv"))
  for (column in names(Filter(is.character, rows))) {
    levels <- sort(unique(rows[[column]]), method = "radix")
    rows[[column]] <- factor(rows[[column]], levels, paste0("[", levels, "]"))
  }
  rows
}
graded <- function(name, formula) {
  rows <- read(name)
  target <- all.vars(as.formula(formula))[1]
  rows[[target]] <- ordered(rows[[target]])
  rows
}
estimates <- function(name, formula, fit) {
  list(
    table = name, formula = formula, names = I(names(coef(fit))), coef = I(unname(coef(fit))),
    se = I(unname(sqrt(diag(vcov(fit)))[names(coef(fit))])), log_likelihood = c(logLik(fit))
  )
}

cumulative <- function(name, formula, link, weights = NULL) {
  rows <- graded(name, formula)
  rows$w <- if (is.null(weights)) 1 else rows[[weights]]
  tight <- clm.control(gradTol = 1e-10, relTol = 1e-12)
  refit <- function(formula, ...) {
    do.call(clm, list(formula, data = rows, weights = rows$w, link = link, control = tight, ...))
  }
  fit <- refit(as.formula(formula))
  free <- refit(update(as.formula(formula), . ~ 1), nominal = as.formula(formula)[-2])
  first <- predict(fit, rows[1:5, all.vars(as.formula(formula))[-1]], interval = TRUE)
  dropped <- drop1(fit, test = "Chisq")[-1, ]
  c(estimates(name, formula, fit), list(
    link = link, weights = weights, probabilities = unname(first$fit), lower = unname(first$lwr),
    upper = unname(first$upr), drop1 = as.list(setNames(dropped$LRT, rownames(dropped))),
    confint = unname(confint(fit)), nominal = c(2 * (free$logLik - fit$logLik), free$edf - fit$edf)
  ))
}

mixed <- function(name, formula, link = "logit") {
  fit <- do.call(clmm, list(as.formula(formula), data = graded(name, formula), link = link, nAGQ = 15))
  c(estimates(name, formula, fit), list(link = link, sd = c(fit$ST[[1]])))
}

conditional <- function(name, formula, groups) {
  rows <- read(name)
  refit <- function(formula, method = "exact", ...) {
    whole <- update(formula, paste0(". ~ . + strata(", groups, ")"))
    do.call("clogit", list(whole, rows, method = method, eps = 1e-13, toler.chol = 1e-14, ...))
  }
  fit <- refit(as.formula(formula))
  terms <- drop.scope(as.formula(formula))
  without <- function(term) refit(update(as.formula(formula), paste(". ~ . -", term)))
  single <- all(tapply(rows[[all.vars(as.formula(formula))[1]]], rows[[groups]], sum) == 1)
  robust <- if (single) refit(as.formula(formula), "breslow", cluster = rows[[groups]])
  c(estimates(name, formula, fit), list(
    groups = groups, null_log_likelihood = fit$loglik[1],
    drop1 = sapply(terms, function(term) 2 * (fit$loglik[2] - without(term)$loglik[2]), simplify = FALSE),
    robust_se = if (single) I(unname(sqrt(diag(vcov(robust)))))
  ))
}

cases <- list(clm = list())
for (link in c("logit", "probit", "cloglog")) {
  cases$clm <- c(cases$clm, list(
    cumulative("wine", "rating ~ temp + contact", link),
    cumulative("housing", "Sat ~ Infl + Type + Cont", link, "Freq"),
    cumulative("WVS", "poverty ~ religion + degree + gender + country * age", link)
  ))
}
cases$clm <- c(cases$clm, list(cumulative("Arthritis", "Improved ~ Treatment + Sex + Age", "logit")))
cases$clmm <- list(
  mixed("wine", "rating ~ temp + contact + (1 | judge)"),
  mixed("koch", "y ~ trt + day + (1 | id)"),
  mixed("koch", "y ~ trt + day + (1 | id)", "probit")
)
cases$clogit <- list(
  conditional("infert", "case ~ spontaneous + induced", "stratum"),
  conditional("TravelMode", "choice ~ mode + wait + gcost", "individual"),
  conditional("ohio", "resp ~ age + age:smoke", "id"),
  conditional("birthwt", "low ~ age + lwt + smoke + ht", "race")
)
jsonlite::write_json(cases, "outcomes.json", auto_unbox = TRUE, digits = 12, null = "null")
