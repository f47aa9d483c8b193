"""Many samples, such as cells or a biobank: the leading components alone, and the features that follow them.

=============  ===========================================================================
``survey``     What the data are, and their means
``matrix``     The prepared data as products, with centring implicit
``edge``       How far noise reaches, and a feature's own share of a component
``search``     The leading components, by as many passes as they need
``factorize``  Each method's decomposition
``following``  The default's test of the features on those components
``placing``    New samples on them
``constants``  Every constant, with its reason
=============  ===========================================================================
"""
