# Times squeezy on the authors' ten colon folds. Argument: TRUE to retune by cross-validation.
start <- Sys.time()
suppressMessages(library(squeezy))
loading <- as.numeric(Sys.time() - start, units = "secs")
read <- function(name) read.csv(file.path(Sys.getenv("JAXITE_DATA"), name))
X <- as.matrix(read("colon_X.csv.gz"))
samples <- read("colon_samples.csv")
groups <- split(seq_len(ncol(X)), read("colon_codata.csv")$group)
y <- as.numeric(samples$response == "TherBenefit")
# squeezy halves the lasso's part of its prior, so l1_ratio = alpha / (2 - alpha).
l1_ratio <- 0.3
alpha <- 2 * l1_ratio / (1 + l1_ratio)

folds <- function() system.time(for (fold in 1:10) {
  train <- samples$fold != fold
  # squeezy takes X as it is. jaxite standardises on the training rows, with divisor n.
  Z <- sweep(X, 2, colMeans(X[train, ]))
  spread <- sqrt(colMeans(Z[train, ]^2))
  Z <- sweep(Z, 2, ifelse(spread > 1e-12, spread, Inf), "/")  # A fold may leave a column constant.
  capture.output(suppressWarnings(squeezy(
    y[train], Z[train, ], groups, alpha = alpha, model = "logistic", X2 = Z[!train, ],
    method = "MML", reCV = as.logical(commandArgs(TRUE)), silent = TRUE
  )))
})[["elapsed"]]
cat(loading + folds(), folds())
