"""What needs genomic positions: regions, genes and overlaps."""
