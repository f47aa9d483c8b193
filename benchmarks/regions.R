# DSS's regions, with smoothing, at each of several thresholds, for every study in a folder.
# Usage: Rscript regions.R FOLDER THRESHOLD... A study is NAME.tsv: chr, pos, then M and N of each sample,
# whose names start with their group, a or b.
arguments <- commandArgs(TRUE)
suppressMessages(library(DSS))
for (path in list.files(arguments[1], "\\.tsv$", full.names = TRUE)) {
  table <- read.delim(path)
  ids <- sub("^M_", "", grep("^M_", names(table), value = TRUE))
  counts <- function(prefix) unname(as.matrix(table[paste0(prefix, ids)]))
  sites <- BSseq(M = counts("M_"), Cov = counts("N_"), chr = table$chr, pos = table$pos, sampleNames = ids)
  groups <- split(ids, substr(ids, 1, 1))
  capture.output(test <- suppressMessages(DMLtest(sites, groups$b, groups$a, smoothing = TRUE, ncores = 1)))
  found <- data.frame(threshold = 0, chrom = "", start = 0, end = 0, mean_effect = 0, area = 0)[0, ]
  for (threshold in as.numeric(arguments[-1])) {
    capture.output(called <- suppressWarnings(callDMR(test, p.threshold = threshold)))
    if (NROW(called)) {
      found <- rbind(found, with(called, data.frame(
        threshold, chrom = chr, start = start - 1, end, mean_effect = diff.Methy, area = abs(areaStat)
      )))
    }
  }
  write.csv(found, sub("tsv$", "csv", path), row.names = FALSE)
}
