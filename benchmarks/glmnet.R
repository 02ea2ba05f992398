# Times glmnet on the problem that paths.py wrote. Arguments: folder, job, family, rows, columns.
arguments <- commandArgs(TRUE)
file <- function(name) file.path(arguments[1], name)
family <- arguments[3]
n <- as.integer(arguments[4])
p <- as.integer(arguments[5])
X <- matrix(readBin(file("X.bin"), "double", n * p), n, p, byrow = TRUE)
y <- readBin(file("y.bin"), "double", n)
penalties <- readBin(file("penalties.bin"), "double", 100)
folds <- (seq_len(n) - 1) %% 10 + 1

seconds <- function(job) {
  start <- Sys.time()
  job()
  as.numeric(Sys.time() - start, units = "secs")
}
warm <- function(job) median(replicate(3, seconds(job)))
path <- function() glmnet::glmnet(X, y, family, lambda = penalties)
cv <- function(parallel = FALSE) {
  glmnet::cv.glmnet(X, y, family = family, lambda = penalties, foldid = folds, parallel = parallel)
}

job <- if (arguments[2] == "path") path else cv
first <- seconds(job)
best <- warm(job)
if (arguments[2] == "cv") {
  if (requireNamespace("doParallel", quietly = TRUE)) {
    doParallel::registerDoParallel(cores = parallel::detectCores())
    best <- min(best, suppressMessages(warm(function() cv(TRUE))))
  } else {
    message("doParallel is not installed, so cv.glmnet had one core.")
  }
  writeBin(cv()$cvm, file("loss.bin"))
}
writeBin(as.vector(as.matrix(coef(path()))), file("coef.bin"))
cat(first, best)
