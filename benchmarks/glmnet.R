# Times glmnet on the problem that paths.py wrote. Arguments: folder, alpha, family, rows, columns.
# It prints the seconds to load, for a path, and for cross-validation on every core.
arguments <- commandArgs(TRUE)
file <- function(name) file.path(arguments[1], name)
alpha <- as.numeric(arguments[2])
family <- arguments[3]
n <- as.integer(arguments[4])
p <- as.integer(arguments[5])
X <- matrix(readBin(file("X.bin"), "double", n * p), n, p, byrow = TRUE)
y <- readBin(file("y.bin"), "double", n)
penalties <- readBin(file("penalties.bin"), "double", 100)
folds <- (seq_len(n) - 1) %% 10 + 1

seconds <- function(job) system.time(job(), gcFirst = FALSE)[["elapsed"]]
path <- function() glmnet::glmnet(X, y, family, alpha = alpha, lambda = penalties)
cv <- function(parallel) {
  seconds(function() glmnet::cv.glmnet(
    X, y, family = family, alpha = alpha, lambda = penalties, foldid = folds, parallel = parallel
  ))
}

load <- seconds(function() loadNamespace("glmnet"))
doParallel::registerDoParallel(cores = parallel::detectCores())
writeBin(as.vector(as.matrix(coef(path()))), file("coef.bin"))
one <- min(replicate(2, seconds(path)))
every <- cv(TRUE)
# Starting the workers costs more than they save on a small job.
if (every < 1) every <- min(every, cv(TRUE), cv(FALSE))
cat(load, one, every)
