# Grows Wei's tree on a wide table, given her package's folder and the table. Prints the seconds,
# and the place of the first split's covariate. It is not pruned, which would take longer still.
arguments <- commandArgs(TRUE)
suppressMessages({library(nlme); library(splines); library(partykit)})
for (file in list.files(file.path(arguments[1], "R"), full.names = TRUE)) source(file)
table <- read.csv(arguments[2])
covariates <- paste0("x", 1:10)
seconds <- system.time(root <- ItltGrow(
  table, y ~ treat, 1:5, covariates, nknot = 3, p.value = 1, delta = 0.1, minsplit = 20, size.limit = 10
))[["elapsed"]]
cat(seconds, match(root$split$info$best.var, covariates))
