# Fits every reference case. make_r.py runs it in a folder of exported tables.
#
# Each case has package, table and formula. The sections add:
#   glm           family, link, names, coef, se (expected information), fitted (first 20 rows),
#                 deviance, null_deviance, log_likelihood, aic, dispersion, df_residual.
#                 Where they apply: weights and weights_kind, theta, power, drop1, robust, cluster,
#                 confint, influence. A figure that R does not define for the case is null.
#   firth         family, link, separated, names, coef, se, fitted
#   multinom      classes, names, coef and se (a row for each class but the first), log_likelihood,
#                 rows (counted from 0) and their probabilities
#   discriminant  covariance, target, columns, classes, rows, probabilities; scaling (columns by
#                 directions, each up to sign) where the covariance is shared

library(MASS)
library(sandwich)

TIGHT <- glm.control(epsilon = 1e-14, maxit = 1000)

# Levels sort as in Python, and carry brackets so that coefficients are named race[black].
C <- function(x) {
  levels <- sort(unique(x), method = "radix")
  factor(x, levels, paste0("[", levels, "]"))
}
unbracket <- function(x) gsub("^\\[|\\]$", "", x)

spell <- function(names) {
  names <- sub("(Intercept)", "Intercept", names, fixed = TRUE)
  names <- gsub("C\\((\\w+)\\)", "\\1", names)
  I(gsub("(poly\\([^)]*\\))(\\d+)", "\\1[\\2]", names))
}

read_table <- function(source) {
  data <- read.csv(paste0(sub("::", ".", source), ".csv"), check.names = FALSE)
  data[] <- lapply(data, function(x) if (is.character(x)) C(x) else x)
  data
}

describe <- function(source, formula, ...) {
  parts <- strsplit(source, "::")[[1]]
  Filter(Negate(is.null), list(package = parts[1], table = parts[2], formula = formula, ...))
}

values <- function(x) I(unname(c(x)))
first <- function(x) values(head(x, 20))
spread_rows <- function(data) round(seq(1, nrow(data), length.out = 20))

estimates <- function(fit) {
  stopifnot(fit$converged, !fit$boundary, !anyNA(coef(fit)))
  list(
    names = spell(names(coef(fit))), coef = values(coef(fit)),
    se = values(sqrt(diag(vcov(fit)))), fitted = first(fitted(fit))
  )
}

fit_glm <- function(data, formula, family, link, weights, start) {
  arguments <- list(as.formula(formula, globalenv()), data = data, control = TIGHT, start = start)
  if (!is.null(weights)) arguments$weights <- data[[weights]]
  if (family != "negative_binomial") {
    arguments$family <- switch(family,
      tweedie = statmod::tweedie(var.power = 1.5, link.power = 0),
      gamma = Gamma(link),
      inverse_gaussian = inverse.gaussian(sub("inverse_squared", "1/mu^2", link)),
      get(family)(link)
    )
  }
  # R stops on the deviance, which is flat at the optimum, and takes standard errors from the
  # step before its last. Restarts bring both to rounding error.
  for (restart in 1:30) {
    fit <- suppressWarnings(do.call(if (is.null(arguments$family)) glm.nb else glm, arguments))
    arguments$start <- coef(fit)
    arguments$init.theta <- fit$theta
  }
  fit
}

EXTRAS <- list(
  drop1 = function(fit) {
    tests <- drop1(fit, test = "LRT")[-1, ]
    list(
      terms = spell(rownames(tests)), df = values(tests$Df),
      statistic = values(tests$LRT), p = values(tests$`Pr(>Chi)`)
    )
  },
  robust = function(fit) {
    sapply(c("HC0", "HC1", "HC3"), simplify = FALSE, function(type) {
      values(sqrt(diag(vcovHC(fit, type))))
    })
  },
  confint = function(fit) {
    # The default grid is coarse enough for its interpolation to show in the fourth digit.
    limits <- confint(profile(fit, alpha = 0.01, maxsteps = 200, del = 0.05))
    list(level = 0.95, lower = values(limits[, 1]), upper = values(limits[, 2]))
  },
  influence = function(fit) {
    list(
      leverage = first(hatvalues(fit)), cooks_distance = first(cooks.distance(fit)),
      deviance_residuals = first(residuals(fit, "deviance")),
      pearson_residuals = first(residuals(fit, "pearson"))
    )
  }
)
ALL <- names(EXTRAS)

glm_case <- function(source, formula, family, link, extras = NULL, cluster = NULL,
                     weights = NULL, kind = NULL, start = NULL) {
  data <- read_table(source)
  fit <- fit_glm(data, formula, family, link, weights, start)
  log_likelihood <- if (identical(kind, "sampling")) NA else c(logLik(fit))
  case <- c(
    describe(source, formula,
      family = family, link = link, weights = weights, weights_kind = kind,
      theta = fit$theta, power = if (family == "tweedie") 1.5
    ),
    estimates(fit),
    list(
      deviance = deviance(fit), null_deviance = fit$null.deviance,
      log_likelihood = log_likelihood, aic = if (is.na(log_likelihood)) NA else AIC(fit),
      dispersion = summary(fit)$dispersion, df_residual = df.residual(fit)
    ),
    lapply(EXTRAS[extras], function(extra) extra(fit))
  )
  if (!is.null(cluster)) {
    covariance <- vcovCL(fit, data[[cluster]], type = "HC0", cadjust = TRUE)
    case$cluster <- list(column = cluster, se = values(sqrt(diag(covariance))))
  }
  case
}

firth_case <- function(source, formula, family, link, separated = FALSE) {
  data <- read_table(source)
  model <- as.formula(formula, globalenv())
  # On separated tables, brglm2 can diverge from its own start, or with full steps.
  start <- numeric(ncol(model.matrix(model, data)))
  fit <- glm(model, get(family)(link), data,
    start = start, method = brglm2::brglmFit, type = "MPL_Jeffreys",
    epsilon = 1e-11, maxit = 5000, slowit = 0.2
  )
  c(describe(source, formula, family = family, link = link, separated = separated), estimates(fit))
}

multinom_case <- function(source, formula) {
  data <- read_table(source)
  fit <- nnet::multinom(as.formula(formula, globalenv()), data,
    reltol = 0, abstol = 0, maxit = 1e5, Hess = TRUE, trace = FALSE
  )
  stopifnot(fit$convergence == 0)
  rows <- spread_rows(data)
  describe(source, formula,
    classes = unbracket(fit$lev), names = spell(colnames(coef(fit))), coef = unname(coef(fit)),
    se = matrix(sqrt(diag(vcov(fit))), nrow(coef(fit)), byrow = TRUE),
    log_likelihood = c(logLik(fit)), rows = rows - 1, probabilities = unname(fitted(fit)[rows, ])
  )
}

discriminant_case <- function(source, target, covariance) {
  data <- read_table(source)
  columns <- setdiff(names(data), target)
  method <- if (covariance == "shared") lda else qda
  fit <- method(data[columns], data[[target]], method = "mle")
  rows <- spread_rows(data)
  describe(source, paste(target, "~ ."),
    covariance = covariance, target = target, columns = columns,
    classes = if (is.factor(data[[target]])) unbracket(fit$lev) else as.integer(fit$lev),
    rows = rows - 1, probabilities = unname(predict(fit, data[rows, columns])$posterior),
    scaling = if (covariance == "shared") unname(fit$scaling)
  )
}

LOW <- "low ~ age + lwt + race + smoke + ht + ui"
LABOUR <- "participation ~ income + age + education + youngkids + oldkids + foreign"
WAGE <- "wage ~ education + experience + gender + occupation"
VOLUME <- "Volume ~ log(Girth) + log(Height)"
BREAKS <- "breaks ~ wool * tension"
DAYS <- "Days ~ Eth + Sex + Age + Lrn"
CLAIMS <- "Claims ~ C(District) + Group + Age + offset(log(Holders))"
CANCER <- "share ~ agegp + alcgp + tobgp"

logit <- function(source, formula, ...) glm_case(source, formula, "binomial", "logit", ...)

glms <- list(
  logit_birthwt = logit("MASS::birthwt", LOW, ALL),
  logit_pima = logit("MASS::Pima.te", "type ~ .", ALL),
  logit_biopsy = logit("MASS::biopsy", "class ~ ."),
  logit_urine = logit("boot::urine", "r ~ . - gravity"),
  logit_hmda = logit("AER::HMDA", "deny ~ pirat + lvrat + C(chist) + phist + afam", "drop1"),
  logit_default = logit("ISLR::Default", "default ~ student + balance + income"),
  logit_factor_by_number = logit("MASS::birthwt", "low ~ race * age + log(lwt)", "drop1"),
  logit_factor_by_factor = logit("carData::Mroz", "lfp ~ wc * hc + k5 + age"),
  logit_number_by_number = logit("MASS::Pima.tr", "type ~ glu * bmi + age"),
  logit_slope_per_level = logit("MASS::birthwt", "low ~ race + race:lwt"),
  logit_poly = logit("AER::SwissLabor", "participation ~ poly(age, 2) + income + foreign", "drop1"),
  logit_no_intercept = logit("MASS::birthwt", "low ~ race + lwt - 1"),
  logit_offset = logit("MASS::Pima.tr", "type ~ glu + age + offset(log(ped))"),
  logit_clustered = logit("MASS::bacteria", "y ~ trt + week", "robust", cluster = "ID"),
  logit_sampling_weights = logit("MASS::birthwt", LOW, "robust",
    cluster = "age", weights = "w", kind = "sampling"
  ),
  logit_trials = logit("datasets::esoph", CANCER, c("drop1", "confint", "influence"),
    weights = "n", kind = "trials"
  ),
  probit_labour = glm_case("AER::SwissLabor", LABOUR, "binomial", "probit", c("drop1", "confint")),
  probit_trials = glm_case("MASS::menarche", "share ~ Age", "binomial", "probit",
    weights = "Total", kind = "trials"
  ),
  cloglog_birthwt = glm_case("MASS::birthwt", LOW, "binomial", "cloglog"),
  cauchit_labour = glm_case("AER::SwissLabor", LABOUR, "binomial", "cauchit"),
  binomial_log = glm_case("MASS::birthwt", "low ~ smoke + race", "binomial", "log",
    start = c(-1, 0, 0, 0)
  ),
  gaussian_identity = glm_case("AER::CPS1985", WAGE, "gaussian", "identity",
    c("robust", "influence"),
    cluster = "age"
  ),
  gaussian_three_way = glm_case("AER::CPS1985", "wage ~ gender * union * age", "gaussian", "identity"),
  gaussian_no_intercept = glm_case("MASS::cats", "Hwt ~ Bwt - 1", "gaussian", "identity"),
  gaussian_precision_weights = glm_case("AER::CPS1985", WAGE, "gaussian", "identity",
    weights = "w", kind = "precision"
  ),
  gaussian_log = glm_case("datasets::trees", VOLUME, "gaussian", "log"),
  gaussian_inverse = glm_case("datasets::mtcars", "mpg ~ wt + hp", "gaussian", "inverse"),
  poisson_insurance = glm_case("MASS::Insurance", CLAIMS, "poisson", "log", ALL),
  poisson_ships = glm_case(
    "MASS::ships", "incidents ~ type + C(year) + C(period) + offset(log(service))", "poisson", "log"
  ),
  poisson_factor_by_factor = glm_case("datasets::warpbreaks", BREAKS, "poisson", "log", "drop1"),
  poisson_cells = glm_case("datasets::warpbreaks", "breaks ~ wool:tension - 1", "poisson", "log"),
  poisson_clustered = glm_case("MASS::epil", "y ~ trt * lbase + lage + V4", "poisson", "log",
    "robust",
    cluster = "subject"
  ),
  poisson_risk_ratio = glm_case("MASS::birthwt", LOW, "poisson", "log", "robust"),
  poisson_identity = glm_case("datasets::warpbreaks", "breaks ~ wool + tension", "poisson", "identity"),
  poisson_sqrt = glm_case("MASS::quine", DAYS, "poisson", "sqrt"),
  gamma_inverse = glm_case("MASS::cats", "Hwt ~ Sex * Bwt", "gamma", "inverse", "influence"),
  gamma_log = glm_case("AER::CPS1985", WAGE, "gamma", "log"),
  gamma_identity = glm_case("MASS::cats", "Hwt ~ Sex + Bwt", "gamma", "identity"),
  inverse_gaussian = glm_case("MASS::cats", "Hwt ~ Sex + Bwt", "inverse_gaussian", "inverse_squared"),
  inverse_gaussian_log = glm_case("datasets::trees", VOLUME, "inverse_gaussian", "log"),
  negative_binomial_quine = glm_case("MASS::quine", DAYS, "negative_binomial", "log"),
  negative_binomial_offset = glm_case(
    "MASS::epil", "y ~ trt + lage + offset(log(base))", "negative_binomial", "log"
  ),
  tweedie_quine = glm_case("MASS::quine", DAYS, "tweedie", "log"),
  quasipoisson_quine = glm_case("MASS::quine", DAYS, "quasipoisson", "log"),
  quasibinomial_esoph = glm_case("datasets::esoph", CANCER, "quasibinomial", "logit",
    weights = "n", kind = "trials"
  )
)

firths <- list(
  logit_birthwt = firth_case("MASS::birthwt", LOW, "binomial", "logit"),
  logit_separated_level = firth_case("MASS::birthwt", "low ~ C(ptl) + lwt", "binomial", "logit", TRUE),
  logit_separated = firth_case("datasets::mtcars", "am ~ wt + hp + qsec", "binomial", "logit", TRUE),
  probit_kyphosis = firth_case("rpart::kyphosis", "Kyphosis ~ .", "binomial", "probit"),
  poisson_insurance = firth_case("MASS::Insurance", CLAIMS, "poisson", "log"),
  poisson_empty_level = firth_case("MASS::birthwt", "ptl ~ C(ftv) + age", "poisson", "log", TRUE)
)

multinoms <- list(
  womenlf = multinom_case("carData::Womenlf", "partic ~ hincome + children + region"),
  beps = multinom_case("carData::BEPS", "vote ~ .")
)

discriminants <- list(
  lda_iris = discriminant_case("datasets::iris", "Species", "shared"),
  lda_crabs = discriminant_case("MASS::crabs", "sp", "shared"),
  lda_pima = discriminant_case("MASS::Pima.te", "type", "shared"),
  qda_iris = discriminant_case("datasets::iris", "Species", "per_class"),
  qda_crabs = discriminant_case("MASS::crabs", "sp", "per_class"),
  qda_pima = discriminant_case("MASS::Pima.te", "type", "per_class")
)

# jsonlite rounds to 15 digits, and a double needs 17.
exact <- function(x) {
  if (is.list(x)) return(lapply(x, exact))
  if (!is.double(x)) return(x)
  if (is.matrix(x)) return(lapply(seq_len(nrow(x)), function(i) exact(I(x[i, ]))))
  text <- paste(ifelse(is.na(x), "null", sprintf("%.17g", x)), collapse = ",")
  structure(if (length(x) > 1 || inherits(x, "AsIs")) paste0("[", text, "]") else text, class = "json")
}

packages <- c("base", "MASS", "nnet", "sandwich", "brglm2", "statmod")
answers <- list(
  versions = sapply(packages, function(name) format(packageVersion(name)), simplify = FALSE),
  glm = glms, firth = firths, multinom = multinoms, discriminant = discriminants
)
jsonlite::write_json(exact(answers), "r.json", auto_unbox = TRUE, json_verbatim = TRUE, na = "null")
