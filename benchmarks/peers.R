# Adjusted P values and seconds from one peer, for every draw in a folder.
# Usage: Rscript peers.R PEER FOLDER. A draw is NAME.design (group, pair) and NAME.values (doubles).
arguments <- commandArgs(TRUE)
peer <- arguments[1]
package <- c(voom = "edgeR", limma = "limma", limma_m = "limma", edgeR = "edgeR", DESeq2 = "DESeq2", DSS = "DSS")
suppressMessages(library(package[[peer]], character.only = TRUE))

read_matrix <- function(path, samples) matrix(readBin(path, "double", file.size(path) / 8), ncol = samples)
moderated <- function(values, design, trend) {
  eBayes(lmFit(values, design), trend = trend)$p.value[, ncol(design)]
}

pvalues <- function(values, design, sheet, name) switch(peer,
  voom = moderated(voom(calcNormFactors(DGEList(values)), design), design, FALSE),
  limma = moderated(normalizeMedianValues(values + 1) |> log2(), design, TRUE),
  limma_m = moderated(log2((values + 1e-4) / (1 - values + 1e-4)), design, TRUE),
  edgeR = glmQLFTest(glmQLFit(estimateDisp(calcNormFactors(DGEList(values)), design), design))$table$PValue,
  DESeq2 = {
    formula <- if (is.null(sheet$pair)) ~group else ~ pair + group
    results(DESeq(DESeqDataSetFromMatrix(values, sheet, formula), quiet = TRUE), alpha = 0.05)$padj
  },
  DSS = {
    depth <- read_matrix(paste0(name, ".depth"), nrow(sheet))
    ids <- paste0("s", seq_len(nrow(sheet)))
    sites <- BSseq(M = values, Cov = depth, chr = rep("1", nrow(depth)), pos = seq_len(nrow(depth)), sampleNames = ids)
    capture.output(test <- DMLtest(sites, ids[sheet$group == 1], ids[sheet$group == 0], ncores = 1))
    test$pval[match(seq_len(nrow(depth)), test$pos)]
  }
)

for (path in list.files(arguments[2], "\\.design$", full.names = TRUE)) {
  name <- sub("\\.design$", "", path)
  sheet <- read.csv(path, colClasses = "factor")
  values <- read_matrix(paste0(name, ".values"), nrow(sheet))
  design <- model.matrix(if (is.null(sheet$pair)) ~group else ~ pair + group, sheet)
  seconds <- system.time({
    p <- suppressMessages(pvalues(values, design, sheet, name))
    if (peer != "DESeq2") p <- p.adjust(p, "BH")
  })[["elapsed"]]
  writeBin(c(seconds, as.double(p)), paste0(name, ".result"))
}
