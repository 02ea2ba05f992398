# Times the talk's two-step method on bootstrap draws of the table in the file given: seconds each.
start <- Sys.time()
suppressMessages({library(nlme); library(glmnet)})
table <- read.csv(commandArgs(TRUE))
covariates <- paste0("x", 1:30)
subjects <- split(seq_len(nrow(table)), table$id)

replicate_once <- function(...) {
  drawn <- sample(length(subjects), replace = TRUE)
  rows <- table[unlist(subjects[drawn]), ]
  rows$id <- rep(seq_along(drawn), each = 5)
  mixed <- lme(reformulate(c("time", covariates), "y"), rows, ~ 1 | id)
  variances <- as.numeric(VarCorr(mixed)[, 1])
  pull <- 1 - sqrt(variances[2] / (variances[2] + 5 * variances[1]))
  columns <- cbind(resid(mixed, level = 0), rows$arm / 2 * cbind(1, as.matrix(rows[c("time", covariates)])))
  whitened <- columns - pull * (rowsum(columns, rows$id) / 5)[rows$id, ]
  cv.glmnet(whitened[, -1], whitened[, 1], foldid = rep(drawn %% 5 + 1, each = 5), nlambda = 32,
            intercept = FALSE, penalty.factor = c(0, rep(1, 31)))$lambda.min
}
set.seed(1)
invisible(replicate_once())
first <- as.numeric(Sys.time() - start, units = "secs")
each <- function(cores) system.time(parallel::mclapply(1:60, replicate_once, mc.cores = cores))[["elapsed"]] / 60
cat(first, each(1), each(parallel::detectCores()))
