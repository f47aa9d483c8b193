# Seconds for TDbasedUFE's whole chain, and the number that it selects.
# Usage: Rscript tdbasedufe.R FILE FEATURES REPLICATES. FILE holds features x replicates x 2 doubles.
arguments <- commandArgs(TRUE)
suppressMessages({ library(TDbasedUFE); library(GenomicRanges) })
shape <- c(as.integer(arguments[2:3]), 2L)
values <- array(readBin(arguments[1], "double", prod(shape)), shape)
samples <- matrix(as.character(seq_len(prod(shape[-1]))), shape[2])
features <- as.character(seq_len(shape[1]))
pdf(NULL)
seconds <- system.time(capture.output({
  tensor <- PrepareSummarizedExperimentTensor(samples, features, values)
  index <- selectFeature(computeHosvd(tensor), c(1, 2), de = 0.5 / sqrt(shape[1]))
}))[["elapsed"]]
cat(seconds, sum(index$index), "\n")
