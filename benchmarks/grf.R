# Fits a causal forest to the first file, and prints its predictions for the second.
files <- commandArgs(TRUE)
rows <- read.csv(files[1])
new <- as.matrix(read.csv(files[2]))
forest <- grf::causal_forest(
  as.matrix(rows[colnames(new)]), rows$y, rows$arm > 0, W.hat = rows[["propensity"]],
  clusters = rows[["id"]], num.trees = 500, ci.group.size = 1, mtry = ncol(new), seed = 1
)
writeLines(format(predict(forest, new)$predictions))
