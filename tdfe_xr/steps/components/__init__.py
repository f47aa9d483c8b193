"""The samples' components, with their labels.

===============  ===================================================================
``spectrum``     What a fit's components explain, and which exceed noise
``options``      A decomposition on some of the features, and its rotation
``resampled``    Their stability
``table``        All of that as a table, beside the annotations
``held_out``     A component's model, with the vector that each fold is tested on
``many``         The questions that many samples are asked
``new_samples``  Samples to be projected, matched to a fit
===============  ===================================================================
"""
