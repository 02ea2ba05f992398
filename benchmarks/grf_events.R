# Prints a forest's effects for the second file: on a censored time if given a horizon, or on a rate.
arguments <- commandArgs(TRUE)
rows <- read.csv(arguments[1])
new <- as.matrix(read.csv(arguments[2]))
X <- as.matrix(rows[colnames(new)])
known <- rows[["propensity"]]
forest <- if (length(arguments) > 2) {
  grf::causal_survival_forest(
    X, rows$y, rows$arm, rows$died, W.hat = known, horizon = as.numeric(arguments[3]), seed = 1
  )
} else {
  grf::causal_forest(
    X, rows$y / rows$years, rows$arm, W.hat = known, sample.weights = rows$years,
    clusters = rows$id, seed = 1
  )
}
writeLines(format(predict(forest, new)$predictions))
