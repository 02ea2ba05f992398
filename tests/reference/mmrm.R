# Writes mmrm.json: a mixed model for repeated measures of the antidepressant trial, by week.
# Run in this folder, with JAXITE_DATA set:  Rscript mmrm.R
library(nlme)
trial <- read.csv(file.path(Sys.getenv("JAXITE_DATA"), "antidepressant.csv"))
trial <- transform(trial, visit = factor(VISIT), place = VISIT - 3, drug = 1 * (THERAPY == "DRUG"))
fit <- gls(CHANGE ~ 0 + visit + visit:drug + visit:BASVAL + GENDER, trial,
           corSymm(form = ~ place | PATIENT), varIdent(form = ~ 1 | visit))
effects <- summary(fit)$tTable[grep("drug", names(coef(fit))), ]
listed <- function(values) paste(signif(values, 8), collapse = ", ")
cat(sprintf('{"effect": [%s], "stderr": [%s]}\n', listed(effects[, 1]), listed(effects[, 2])), file = "mmrm.json")
