# From files to a table with limma, for command.py: Rscript command.R READER TABLE SHEET FORMULA OUTPUT
arguments <- commandArgs(trailingOnly = TRUE)
fast <- arguments[1] == "fread"
path <- arguments[2]
suppressPackageStartupMessages(library(limma))

if (fast) {
  values <- as.matrix(data.table::fread(path), rownames = 1)
} else {
  separator <- if (endsWith(path, ".csv")) "," else "\t"
  values <- as.matrix(read.delim(path, sep = separator, row.names = 1, check.names = FALSE))
}
samples <- read.delim(arguments[3], row.names = 1)[colnames(values), , drop = FALSE]
design <- model.matrix(as.formula(arguments[4]), samples)

if (is.integer(values)) {
  counts <- edgeR::DGEList(values)
  counts <- edgeR::calcNormFactors(counts[edgeR::filterByExpr(counts, design), , keep.lib.sizes = FALSE])
  values <- voom(counts, design)
} else {
  values <- log2(values / (1 - values))
}
table <- topTable(eBayes(lmFit(values, design)), coef = ncol(design), number = Inf)

if (fast) {
  data.table::fwrite(table, arguments[5], sep = "\t", row.names = TRUE)
} else {
  write.table(table, arguments[5], sep = "\t", quote = FALSE, col.names = NA)
}
