# Writes using.json: `Rscript make_using.R`, in this folder. Needs carData, jsonlite,
# marginaleffects, MASS and survey.
#
#   averages  marginaleffects' standardised predictions and their comparisons
#   surveys   svyglm's coefficients and standard errors, with the design's degrees of freedom
#   outcomes  lm's prediction intervals

library(marginaleffects)
library(survey)

TIGHT <- glm.control(epsilon = 1e-14, maxit = 1000)

figures <- function(found, transform = identity) {
  list(
    estimate = I(transform(found$estimate)),
    lower = I(transform(found$conf.low)),
    upper = I(transform(found$conf.high))
  )
}

births <- transform(MASS::birthwt, race = factor(race), w = 1 + ptl + ftv)
low <- glm(low ~ smoke * race + age + lwt, binomial, births, control = TIGHT)
cells <- transform(MASS::Insurance, Age = factor(Age, ordered = FALSE))
claims <- glm(Claims ~ District + Age + offset(log(Holders)), poisson, cells, control = TIGHT)
ratio <- function(...) figures(avg_comparisons(..., comparison = "lnratioavg"), exp)
both <- list(smoke = 0:1)

averages <- list(
  by_race = figures(avg_predictions(low, by = "race", type = "response")),
  standardised = figures(avg_predictions(low, variables = both, type = "response")),
  weighted = figures(avg_predictions(low, variables = both, wts = births$w, type = "response")),
  differences = figures(avg_comparisons(low, variables = "race", by = "smoke")),
  slopes = figures(avg_slopes(low, variables = "lwt", by = "race")),
  ratio = ratio(low, variables = "smoke"),
  ratios_by_race = ratio(low, variables = "smoke", by = "race"),
  ratio_of_a_year = ratio(low, variables = list(age = 1)),
  counts = figures(avg_predictions(claims, by = "District", type = "response"))
)

surveyed <- function(formula, design, family) {
  fit <- svyglm(formula, design, family = family, control = TIGHT)
  list(coef = unname(coef(fit)), se = unname(SE(fit)), df = degf(fit$survey.design))
}
# The Canadian Election Study is stratified by province. Its units here are made up, and their
# labels repeat from one province to the next. Some answers are blanked, as in any survey.
voters <- transform(carData::CES11, unit = id %% 6, banned = as.integer(abortion == "Yes"))
voters$urban[voters$id %% 7 == 0] <- NA
clustered <- svydesign(~unit, strata = ~province, weights = ~weight, nest = TRUE, data = voters)
stratified <- svydesign(~1, strata = ~province, weights = ~weight, data = voters)
opinion <- banned ~ gender + importance + urban

surveys <- list(
  units = surveyed(opinion, clustered, quasibinomial()),
  probit = surveyed(opinion, clustered, quasibinomial("probit")),
  rows = surveyed(opinion, stratified, quasibinomial()),
  linear = surveyed(opinion, stratified, gaussian()),
  subpopulation = surveyed(banned ~ gender, subset(clustered, education == "higher"), quasibinomial())
)

stopping <- predict(lm(dist ~ speed, cars), data.frame(speed = c(4, 15, 30)), interval = "prediction")
outcomes <- list(lower = unname(stopping[, "lwr"]), upper = unname(stopping[, "upr"]))

answers <- list(averages = averages, surveys = surveys, outcomes = outcomes)
writeLines(jsonlite::toJSON(answers, digits = 12, auto_unbox = TRUE, pretty = TRUE), "using.json")
