# glmnet's paths, for sparsity.py, which runs this in a folder with each case's rows and rates.
library(glmnet)
cases <- jsonlite::read_json("cases.json", simplifyVector = TRUE, simplifyDataFrame = FALSE)
glmnet.control(fdev = 0, devmax = 1, epsnr = 1e-10)

answers <- lapply(cases, function(case) {
  total <- sum(case$weight)
  one <- function(rate) {
    limits <- if (is.null(case$lower)) c(-Inf, Inf) else c(case$lower, case$upper)
    fit <- glmnet(
      case$X, case$y, case$family, weights = case$weight, offset = case$offset,
      alpha = rate / (rate + case$ridge), lambda = (rate + case$ridge) / total * c(8, 4, 2, 1),
      lower.limits = limits[1], upper.limits = limits[2], standardize = FALSE, thresh = 1e-18,
      maxit = 1e7, type.multinomial = if (case$by_term) "grouped" else "ungrouped"
    )
    found <- coef(fit)
    t(sapply(if (is.list(found)) found else list(found), function(matrix) matrix[, 4]))
  }
  lapply(case$rates, one)
})
jsonlite::write_json(answers, "answers.json", digits = 10)
