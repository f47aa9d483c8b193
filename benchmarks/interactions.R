# The interaction of a and b for a table of counts: P, adjusted P and effect of each gene.
# Usage: Rscript interactions.R PEER FOLDER, which holds counts.csv and sheet.csv (a, b and optionally donor).
arguments <- commandArgs(TRUE)
counts <- as.matrix(read.csv(file.path(arguments[2], "counts.csv"), row.names = 1))
sheet <- read.csv(file.path(arguments[2], "sheet.csv"), colClasses = "factor")
formula <- if (is.null(sheet$donor)) ~ a * b else ~ donor + a * b

if (arguments[1] == "limma") {
  suppressMessages(library(edgeR))
  design <- model.matrix(formula, sheet)
  kept <- calcNormFactors(DGEList(counts[filterByExpr(counts, design), ]))
  table <- topTable(eBayes(lmFit(voom(kept, design), design)), grep(":", colnames(design)), Inf)
  result <- data.frame(pvalue = table$P.Value, padj = table$adj.P.Val, effect = if (is.null(table$logFC)) NA else table$logFC)
} else {
  suppressMessages(library(DESeq2))
  fit <- DESeq(DESeqDataSetFromMatrix(counts, sheet, formula), "LRT", reduced = ~ a + b, quiet = TRUE)
  table <- results(fit, alpha = 0.05)
  result <- data.frame(pvalue = table$pvalue, padj = table$padj, effect = NA)
}
write.csv(data.frame(gene = rownames(table), result), file.path(arguments[2], "result.csv"), row.names = FALSE)
