# Seconds, then P values, adjusted P values and effects from one peer, for every study in a folder.
# Usage: Rscript peers.R PEER FOLDER. A study is NAME.design (group, pair, donor, kind) and NAME.values (doubles).
arguments <- commandArgs(TRUE)
peer <- arguments[1]
suppressMessages(library(if (peer == "limma") "edgeR" else peer, character.only = TRUE))

read_matrix <- function(path, samples) matrix(readBin(path, "double", file.size(path) / 8), ncol = samples)
adjusted <- function(p, effect) cbind(p, p.adjust(p, "BH"), effect)
moderated <- function(values, design, trend, donor = sheet$donor) {
  correlation <- if (!is.null(donor)) duplicateCorrelation(values, design, block = donor)$consensus
  fit <- eBayes(lmFit(values, design, block = donor, correlation = correlation), trend = trend)
  adjusted(fit$p.value[, ncol(design)], fit$coefficients[, ncol(design)])
}
on_expressed <- function(values, design, test) {
  kept <- filterByExpr(values, design)
  result <- matrix(NA_real_, nrow(values), 3)
  result[kept, ] <- test(calcNormFactors(DGEList(values[kept, ])))
  result
}

analyse <- function(values, formula, sheet, name) {
  design <- model.matrix(formula, sheet)
  switch(peer,
    limma = switch(as.character(sheet$kind[1]),
      counts = on_expressed(values, design, function(counts) moderated(voom(counts, design), design, FALSE)),
      tpm = moderated(log2(normalizeMedianValues(values + 1)), design, TRUE),
      logs = moderated(values, design, TRUE),
      array = moderated(log2((values + 1e-4) / (1 - values + 1e-4)), design, TRUE)
    ),
    edgeR = on_expressed(values, design, function(counts) {
      table <- glmQLFTest(glmQLFit(estimateDisp(counts, design), design))$table
      adjusted(table$PValue, table$logFC)
    }),
    DESeq2 = {
      table <- results(DESeq(DESeqDataSetFromMatrix(round(values), sheet, formula), quiet = TRUE), alpha = 0.05)
      cbind(table$pvalue, table$padj, table$log2FoldChange)
    },
    DSS = {
      depth <- read_matrix(paste0(name, ".depth"), nrow(sheet))
      ids <- paste0("s", seq_len(nrow(sheet)))
      places <- seq_len(nrow(depth))
      sites <- BSseq(M = values, Cov = depth, chr = rep("1", nrow(depth)), pos = places, sampleNames = ids)
      capture.output(test <- DMLtest(sites, ids[sheet$group == 1], ids[sheet$group == 0], ncores = 1))
      test <- test[match(places, test$pos), ]
      adjusted(test$pval, test$diff)
    }
  )
}

for (path in list.files(arguments[2], "\\.design$", full.names = TRUE)) {
  name <- sub("\\.design$", "", path)
  sheet <- read.csv(path, colClasses = "factor")
  values <- read_matrix(paste0(name, ".values"), nrow(sheet))
  formula <- if (is.null(sheet$pair)) ~group else ~ pair + group
  seconds <- system.time(result <- suppressMessages(analyse(values, formula, sheet, name)))[["elapsed"]]
  writeBin(c(seconds, as.double(result)), paste0(name, ".result"))
}
