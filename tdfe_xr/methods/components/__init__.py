"""Components of the samples, found without labels, on plain arrays.

==============  ========================================================================
``completion``  A tensor's absent cells, as the other cells foretell them
``shares``      Explained variance
``noise``       Each sample's noise, and the components that exceed it
``held_out``    Vectors that the tested features have not helped to build
``shuffling``   Data without programmes, to count the hits of chance
``stability``   Components when donors are resampled
``varimax``     The rotation that gives each component its own features
``projection``  New samples on fitted components
==============  ========================================================================

A mode is seen through a ``grid`` of its levels x parts, which holds each cell's place in the flattened data.
A part is one combination of the other modes, such as a cell type. A matrix has one part.
"""
