# Times squeezy on the authors' ten colon folds. Argument: TRUE to retune by cross-validation.
start <- Sys.time()
suppressMessages(library(squeezy))
loading <- as.numeric(Sys.time() - start, units = "secs")
read <- function(name) read.csv(file.path(Sys.getenv("JAXITE_DATA"), name))
X <- scale(as.matrix(read("colon_X.csv.gz")))
samples <- read("colon_samples.csv")
groups <- split(seq_len(ncol(X)), read("colon_codata.csv")$group)
y <- as.numeric(samples$response == "TherBenefit")

folds <- function() system.time(for (fold in 1:10) {
  train <- samples$fold != fold
  capture.output(suppressWarnings(squeezy(
    y[train], X[train, ], groups, alpha = 0.3, model = "logistic", X2 = X[!train, ],
    method = "MML", reCV = as.logical(commandArgs(TRUE)), silent = TRUE
  )))
})[["elapsed"]]
cat(loading + folds(), folds())
