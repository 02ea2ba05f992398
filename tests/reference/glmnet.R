# Writes glmnet.json: glmnet's Cox and Poisson fits of the real studies.
# Run in this folder, with JAXITE_DATA set:  Rscript glmnet.R
library(glmnet)
read <- function(name) read.csv(file.path(Sys.getenv("JAXITE_DATA"), name))
report <- function(X, y, penalties, ...) {
  cv <- cv.glmnet(X, y, lambda = penalties, alpha = 0.6, foldid = seq_len(nrow(X)) %% 4 + 1,
                  control = list(thresh = 1e-18), ...)
  list(penalties = penalties, coef = t(as.matrix(cv$glmnet.fit$beta)), loss = cv$cvm)
}
survival <- read("nki70_y.csv")
smokers <- read("nhefs.csv")

jsonlite::write_json(list(
  # Whole years make many ties.
  cox = report(as.matrix(read("nki70_X.csv.gz")), survival::Surv(ceiling(survival$time), survival$event),
               c(0.15, 0.08, 0.04), family = "cox", cox.ties = "breslow"),
  poisson = report(as.matrix(smokers[c("sex", "race", "age", "school", "wt71", "ht")]),
                   smokers$smokeintensity, c(2, 0.5, 0.05), family = "poisson",
                   offset = log(smokers$smokeyrs))
), "glmnet.json", digits = 10)
