# Writes cox.json: stratified Cox fits with tied times and weights, by R's survival package.
library(survival)
set.seed(1)
n <- 60
X <- round(matrix(rnorm(3 * n), n), 2)
stratum <- rep(1:3, 20)
time <- ceiling(3 * stratum * rexp(n, exp(X %*% c(1, -0.5, 0))))
event <- rbinom(n, 1, 0.8)
weights <- round(runif(n, 0.5, 2), 1)
fits <- sapply(c("breslow", "efron"), simplify = FALSE, function(ties) {
  fit <- coxph(Surv(time, event) ~ X + strata(stratum), weights = weights, ties = ties, eps = 1e-11)
  hazard <- basehaz(fit, centered = FALSE)
  rows <- match(paste0(time, "stratum=", stratum), paste0(hazard$time, hazard$strata))
  list(coef = coef(fit), log_likelihood = fit$loglik[2], hazard = hazard$hazard[rows])
})
data <- list(X = X, y = cbind(time, event, stratum), weights = weights)
writeLines(jsonlite::toJSON(c(data, fits), digits = 12, auto_unbox = TRUE), "cox.json")
