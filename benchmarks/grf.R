# Fits a causal forest to each training file, and writes its predictions for the test file beside it.
files <- commandArgs(TRUE)
new <- as.matrix(read.csv(files[1]))
for (file in files[-1]) {
  table <- read.csv(file)
  forest <- grf::causal_forest(
    as.matrix(table[colnames(new)]), table$y, table$arm > 0, W.hat = 0.5, clusters = table$id,
    num.trees = 500, ci.group.size = 1, mtry = ncol(new), seed = 1
  )
  writeLines(format(predict(forest, new)$predictions), paste0(file, ".out"))
}
