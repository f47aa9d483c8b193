"""From a question about annotations to a linear model.

==============  ===========================================================================
``question``    What was asked, in one form
``comparison``  The samples that take part, and the tested factors
``formula``     A formula's terms
``terms``       Factors, their products and their columns
``units``       Which annotations are donors, and which numbers are ids
``reading``     All terms of the model, from keywords, a formula and a tensor's modes alike
``building``    The model of those terms
``words``       A recorded question and model, as a summary tells them
==============  ===========================================================================
"""

from functools import partial

import xarray as xr

from tdfe_xr import schema
from tdfe_xr.methods.choice import Choice
from tdfe_xr.methods.linear import Model
from tdfe_xr.steps import duplicates
from tdfe_xr.steps.design.building import built
from tdfe_xr.steps.design.question import Block, Component, Contrast, Question
from tdfe_xr.steps.design.reading import Roles, Samples, read_contrast, read_direction
from tdfe_xr.steps.labelled.labels import design_table
from tdfe_xr.steps.stored.fit import Fit

__all__ = ["Block", "Component", "Contrast", "Question", "model_for"]


def model_for(fit: Fit, question: Question, choice: Choice | None = None) -> Model | None:
    """The linear model of a contrast, or else of chosen vectors. Constant vectors have none."""
    if question.contrast is not None or (question.design is not None and question.component is None):
        read = partial(read_contrast, question)
    elif choice is not None and choice.varying:
        read = partial(read_direction, question, choice)
    else:
        return None
    samples = partial(Samples, design_table(fit.x), _mode_roles(fit.x), fit.loadings)
    reading = read(samples(fit.present))
    if (copies := duplicates.surplus(fit, reading.samples)).any():
        reading = read(samples(fit.present & ~copies))
    model = built(reading, finds_block=question.block is None and fit.method.models_noise)
    return model if question.shuffle is None else model.relabelled(question.shuffle)


def _mode_roles(x: xr.DataArray) -> Roles:
    """Each sample mode of a tensor, with the role that fold gave it. A matrix has none."""
    coords = x.coords.variables
    modes = x.dims[1:] if x.ndim > 2 else ()
    return {str(dim): coords[dim].attrs.get(schema.ROLE) if dim in coords else None for dim in modes}
