"""Small files of methylation calls, in every format."""

import gzip

import pandas as pd


def write(folder, *texts):
    """A sample sheet for files with these contents, in which a space stands for a tab and ~ for a space."""
    paths = [folder / f"s{n}.txt" for n in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_bytes(
            text if isinstance(text, bytes) else text.replace(" ", "\t").replace("~", " ").encode()
        )
    return pd.DataFrame({"sample": [path.stem for path in paths], "path": paths})


def sites(x):
    return list(zip(x["chrom"].values, x["start"].values.tolist(), strict=True))


def bed9(start, name, strand="+"):
    return f"chr1 {start} {start + 1} {name} 0 {strand} {start} {start + 1} 255,0,0"


# In each, 3 of 4 reads are methylated at the 101st base of chr1, and 0 of 10 at the 201st.
FORMATS = {
    "bismark": "chr1 101 101 75 3 1\nchr1 201 201 0 0 10\n",
    "bismark zero-based": "chr1 100 101 75 3 1\nchr1 200 201 0 0 10\n",
    "bismark merged": "chr1 101 102 75.000000 3 1\nchr1 201 202 0.000000 0 10\n",
    "methyldackel": 'track~type="bedGraph"\nchr1 100 101 75 3 1\nchr1 200 201 0 0 10\n',
    "report": "chr1 101 + 3 1 CG CGA\nchr1 102 - 0 0 CG CGT\n"
    "chr1 150 + 1 9 CHH CAA\nchr1 201 + 0 10 CG CGA\n",
    "methylkit": "chrBase chr base strand coverage freqC freqT\n"
    "chr1.101 chr1 101 F 4 75.00 25.00\nchr1.201 chr1 201 R 10 0.00 100.00\n",
    "methylkit bare": "chr1.101 chr1 101 F 4 75.00 25.00\nchr1.201 chr1 201 R 10 0.00 100.00\n",
    "dss": "chr pos N X\nchr1 101 4 3\nchr1 201 10 0\n",
    "methylkit tabix": "#Date:2024\nchr1 101 101 + 4 3 1\nchr1 201 201 - 10 0 10\n",
    "methylkit from R": "chr start end strand coverage numCs numTs\n1 chr1 101 101 * 4 3 1\n"
    "2 chr1 201 201 * 10 0 10\n",
    "report with --ffs": "chr1 101 + 3 1 CG CGA CGAT CGATT AACGAT\nchr1 201 + 0 10 CG CGA   \n",
    "pb-cpg model": "##pileup-mode=model\n#chrom begin end mod_score type cov a b c\n"
    "chr1 100 101 71.2 Total 4 3 1 75.0\nchr1 200 201 3.1 Total 10 0 10 0.0\n",
    "pb-cpg count": "chr1 100 101 75.0 hap1 4 3 1 0.9 0.1\nchr1 200 201 0.0 hap1 10 0 10 0.0 0.1\n",
    "biscuit": "chr1 100 101 0.750 4\nchr1 200 201 0.000 10\nchr1 300 301 . 0\n",
    "biscuit -e": "chr1 100 101 C CG CG AACGT 0.750 4\nchr1 150 151 C CHH CA AACAT 0.500 2\n"
    "chr1 200 201 G CG CG AACGT 0.000 10\n",
    "biscuit merged": "chr1 100 102 0.750 4 C:0.750:4,G:.:0\nchr1 200 202 0.000 10 C:0.000:5,G:0.000:5\n",
    "allc": "chr1 101 + CGA 3 4 1\nchr1 150 + CAG 1 9 0\nchr1 160 + CNN 1 9 0\nchr1 201 - CGT 0 10 0\n",
    "cgmap": "chr1 C 101 CG CG 0.75 3 4\nchr1 C 150 CHH CA 0.1 1 10\nchr1 G 201 CG CG 0.0 0 10\n",
    # Half of the first site's eight reads come from a C/T variant.
    "bsmap": "chr pos strand context ratio eff_CT_count C_count CT_count rev_G_count rev_GA_count a b\n"
    "chr1 101 + CG 0.750 4.00 3 8 2 4 0.3 0.9\nchr1 201 - CG 0.000 10.00 0 10 NA NA 0 0.3\n",
    "named": "Unmethylated,Position,Chromosome,Methylated\n1,101,chr1,3\n10,201,chr1,0\n",
    "named like BED": "chr start end N X\nchr1 100 101 4 3\nchr1 200 201 10 0\n",
    "named one-based": "chr start end N X\nchr1 101 101 4 3\nchr1 201 201 10 0\n",
    "dss from R": '"chr"~"pos"~"N"~"X"\n"1"~"chr1"~101~4~3\n"2"~"chr1"~201~1e+01~0\n',
    "encode": f"{bed9(100, '.')} 4 75\n{bed9(200, '.')} 10 0\n",
    "encode gemBS": f"{bed9(100, 'x')} 4 75 CG CG 30\n{bed9(200, 'x')} 10 0 CG CG 30\n",
    "modbam2bed": f"{bed9(100, '5mC')} 7 75.00 1 3 2\n{bed9(200, '5mC')} 10 0.00 10 0 0\n"
    f"{bed9(300, '5mC')} 2 nan 0 0 2\n",
    "modkit": f"{bed9(100, 'h')} 4 25.00 1 0 3 0 0 0 0\n{bed9(100, 'm')} 4 75.00 3 0 1 0 0 0 0\n"
    f"{bed9(100, 'm', '-')} 1 0.00 0 1 0 0 0 0 0\n{bed9(200, 'm,CG,0')} 10 0.00 0 10 0 0 0 0 0\n",
    "old modkit": f"{bed9(100, 'm')} 4~75.00~3~1~0~0~0~0~0\n{bed9(200, 'm')} 10~0.00~0~10~0~0~0~0~0\n",
    "windows": "\ufeffchr1 101 101 75 3 1\r\n\r\nchr1 201 201 0 0 10\r\n",
    "spreadsheet": "Run~7;;;;;\nChr;Start;End;%;M;U\nchr1;101;101;75,0;3;1;\n;;;;;\nchr1;201;201;0,0;0;10;\n"
    "Total;302;302;75,0;3;11",
    "gzip": gzip.compress(b"chr1\t101\t101\t75\t3\t1\nchr1\t201\t201\t0\t0\t10\n"),
}
