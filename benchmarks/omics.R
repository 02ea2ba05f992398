# Held-out chances from one peer. Arguments: its name, a folder that omics.py has filled, and a
# number of repeats. Each repeat not yet there adds a line: its chances, then a fit's median seconds.
arguments <- commandArgs(TRUE)
tool <- arguments[1]
read <- function(name) read.csv(file.path(arguments[2], name))
X <- as.matrix(read("X.csv"))
y <- read("y.csv")$y
folds <- as.matrix(read("folds.csv"))
every_codata <- read("codata.csv")
continuous <- sapply(every_codata, is.double)
for (package in c("glmnet", sub("-.*", "", tool))) {
  suppressMessages(library(package, character.only = TRUE))
}

# For tools that need groups, a p-value is halved again and again toward zero, as ecpc's authors do.
halves <- function(values) {
  level <- pmin(floor(-log2(rank(values, na.last = "keep") / sum(!is.na(values)))), 6)
  as.integer(factor(ifelse(is.na(level), -1, level)))
}

glmnet_at <- function(alpha) function(X, y, new) {
  predict(cv.glmnet(X, y, family = "binomial", alpha = alpha), new, s = "lambda.min", type = "response")
}
fits <- list(
  "glmnet-ridge" = glmnet_at(0),
  "glmnet-net" = glmnet_at(0.5),
  # One fit gives its elastic net and its ridge.
  squeezy = function(X, y, new) {
    fit <- squeezy(y, X, unlist(unname(sets), FALSE), alpha = 0.5, model = "logistic", X2 = new,
                   method = "MML", reCV = TRUE, silent = TRUE)
    cbind(fit$YpredApprox, fit$YpredMR)
  },
  # With its default of 100 splits, a fit to the colon data takes three minutes.
  ecpc = function(X, y, new) {
    levels <- vector("list", length(sets))
    for (source in which(continuous)) {
      seen <- which(!is.na(codata[[source]]))
      nested <- splitMedian(codata[[source]][seen], seen, minGroupSize = 20, split = "lower")
      sets[[source]] <- c(nested, Filter(length, list(setdiff(seq_len(ncol(X)), seen))))
      levels[[source]] <- obtainHierarchy(sets[[source]])
    }
    ecpc(y, X, groupsets = sets, groupsets.grouplvl = levels, model = "logistic", X2 = new,
         hypershrinkage = unname(ifelse(continuous, "hierLasso,ridge", "ridge")),
         nsplits = 10, postselection = FALSE, compare = FALSE, silent = TRUE)$Ypred
  },
  gren = function(X, y, new) {
    fit <- gren(X, y, partitions = groupings, nfolds = 10, compare = FALSE, trace = FALSE)
    predict(fit, new, type = "groupreg")
  },
  fwelnet = function(X, y, new) {
    z <- do.call(cbind, lapply(groupings, function(each) outer(each, sort(unique(each)), "==") * 1))
    fit <- cv.fwelnet(X, y, z, family = "binomial", alpha = 0.5, nfolds = 5, standardize = FALSE)
    predict(fit, new, s = "lambda.min", type = "response")
  },
  # It takes one grouping, so it gets the last, with the columns in its order.
  ipflasso = function(X, y, new) {
    grouping <- groupings[[length(groupings)]]
    columns <- order(grouping)
    blocks <- split(seq_along(columns), grouping[columns])
    fit <- cvr.adaptive.ipflasso(X[, columns], y, "binomial", "class", alpha = 0, type.step1 = "comb",
                                 blocks = setNames(blocks, paste0("block", seq_along(blocks))),
                                 nfolds = 5, ncv = 3)
    ipflasso.predict(fit, new[, columns])$probabilitiestest
  }
)

output <- file.path(arguments[2], paste0(tool, ".txt"))
done <- if (file.exists(output)) length(readLines(output)) else 0
for (each in setdiff(seq_len(as.integer(arguments[3])), seq_len(done))) {
  chances <- matrix(NA, length(y), 1 + (tool == "squeezy"))
  seconds <- c()
  for (fold in sort(unique(folds[, each]))) {
    train <- folds[, each] != fold
    Z <- sweep(X, 2, colMeans(X[train, ]))
    spread <- sqrt(colMeans(Z[train, ]^2))
    varies <- spread > 1e-12  # A fold may leave a column constant.
    Z <- sweep(Z, 2, spread, "/")[, varies]
    codata <- every_codata[varies, , drop = FALSE]
    groupings <- lapply(codata, function(x) if (is.double(x)) halves(x) else as.integer(factor(x)))
    sets <- lapply(groupings, function(x) unname(split(seq_along(x), x)))
    set.seed(each)
    seconds <- c(seconds, system.time(capture.output(try(suppressWarnings(suppressMessages(
      chances[!train, ] <- as.numeric(fits[[tool]](Z[train, ], y[train], Z[!train, ]))
    )))))[["elapsed"]])
  }
  cat(chances, median(seconds), "\n", file = output, append = TRUE)
}
