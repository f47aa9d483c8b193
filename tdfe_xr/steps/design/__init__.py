"""From a question about annotations to a linear model.

==============  ===========================================================================
``question``    What was asked, in one form
``comparison``  The samples that take part, and the tested factors
``formula``     A formula's terms
``terms``       Factors, their products and their columns
``units``       Which annotations are donors, and which numbers are ids
``reading``     All terms of the model, from keywords, a formula and a tensor's modes alike
``building``    The model of those terms
``pooling``     That of a tensor's donor component, which has one value a donor
``words``       A recorded question and model, as a summary tells them
==============  ===========================================================================
"""

from functools import partial

from tdfe_xr.methods.choice import Choice
from tdfe_xr.methods.linear import Model
from tdfe_xr.steps import duplicates
from tdfe_xr.steps.design.building import built
from tdfe_xr.steps.design.pooling import pooled
from tdfe_xr.steps.design.question import Block, Component, Contrast, Question
from tdfe_xr.steps.design.reading import Samples, read_contrast, read_direction
from tdfe_xr.steps.labelled.roles import mode_roles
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
    if (
        choice is not None
        and question.component is not None
        and question.within
        and not fit.method.models_noise
    ):
        raise ValueError(
            "The published method takes within= with contrast=. With component=, name a vector for that mode."
        )
    samples = partial(Samples, fit.table, mode_roles(fit.x), fit.loadings)
    reading = read(samples(fit.present))
    if (copies := duplicates.surplus(fit, reading.samples)).any():
        reading = read(samples(fit.present & ~copies))
    model = pooled(reading, choice, fit.unit_mode) if choice and fit.method.models_noise else None
    model = model or built(reading, finds_block=question.block is None and fit.method.models_noise)
    return model if question.shuffle is None else model.relabelled(question.shuffle)
