# Writes nlme.json: nlme's maximum-likelihood fits of the real studies.
# Run in this folder, with JAXITE_DATA set:  Rscript nlme.R
library(nlme)
read <- function(name) read.csv(file.path(Sys.getenv("JAXITE_DATA"), name), na.strings = "")
strict <- list(tolerance = 1e-12, msTol = 1e-14, opt = "optim")

blues <- reshape(read("btheb.csv"), direction = "long", idvar = "subject", v.names = "bdi",
                 varying = c("bdi.2m", "bdi.3m", "bdi.5m", "bdi.8m"), times = c(2, 3, 5, 8))
blues <- transform(blues[!is.na(blues$bdi), ], half = (treatment == "BtheB") - 0.5)
blues <- blues[order(blues$subject, blues$time), ]
pups <- transform(subset(read("ratpup.csv"), Treatment != "Low"),
                  half = (Treatment == "High") - 0.5, male = as.numeric(sex == "Male"))
growth <- subset(read("washb_anthro.csv"), tr %in% c("Control", "Nutrition") & !is.na(laz) & dataid != 3407)
growth <- transform(growth, half = (tr == "Nutrition") - 0.5, male = as.numeric(sex == "male"),
                    child = paste(dataid, childid))

report <- function(coef, ...) list(effect = unname(coef[grep("half", names(coef))]), ...)
correlated <- function(formula, data, structure) {
  fit <- gls(formula, data, structure, method = "ML", control = do.call(glsControl, strict))
  report(coef(fit), correlation = unname(coef(fit$modelStruct$corStruct, unconstrained = FALSE)))
}
nested <- lme(laz ~ half * (svy + male), growth, ~ 1 | clusterid / child, method = "ML",
              control = do.call(lmeControl, strict))
ratios <- sapply(as.matrix(nested$modelStruct$reStruct), as.numeric)

jsonlite::write_json(list(
  btheb_exchangeable = correlated(bdi ~ half * (time + bdi.pre), blues, corCompSymm(form = ~ 1 | subject)),
  btheb_ar1 = correlated(bdi ~ half * (time + bdi.pre), blues, corCAR1(form = ~ time | subject)),
  ratpup_exchangeable = correlated(weight ~ half * male, pups, corCompSymm(form = ~ 1 | Litter)),
  washb_nested = report(fixef(nested), cluster = ratios[["clusterid"]] / (1 + sum(ratios)),
                        subject = ratios[["child"]] / (1 + sum(ratios)))
), "nlme.json", digits = NA, auto_unbox = TRUE, pretty = TRUE)
