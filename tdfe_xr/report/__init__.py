"""Results to hand over: a report in one HTML file, and a workbook.

==============  ===========================================================================
``document``    The report: its sections in order, written through ``templates/``
``subject``     A result, a collection or a tree, as a list of results and of their data
``excerpt``     The few rows of a result that are shown, read in one pass
``blocks``      What a section holds: text, figures and tables
``quality``     Each sample's depth and its distance from the others
``swaps``       Samples that look like another group than their own
``data``        The sections on the data: samples and components
``findings``    The section of one result
``methods``     The methods paragraph, with versions and citations
``workbook``    The tables as an Excel file
``target``      The place to write in
==============  ===========================================================================
"""

from tdfe_xr.report.document import report
from tdfe_xr.report.workbook import to_excel

__all__ = ["report", "to_excel"]
