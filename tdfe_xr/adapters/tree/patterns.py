"""The components of a tree: which layers share each, and the pattern that each layer is tested on."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from tdfe_xr import schema
from tdfe_xr.engine import hosvd, strategies
from tdfe_xr.messages import warn
from tdfe_xr.methods import choice as choose
from tdfe_xr.methods.components import held_out, stability
from tdfe_xr.methods.interface import METHODS
from tdfe_xr.methods.joint import join_features, join_samples
from tdfe_xr.methods.linear import Model
from tdfe_xr.steps.components.held_out import SHOWN, with_folds
from tdfe_xr.steps.components.resampled import WIDTH, with_rotation
from tdfe_xr.steps.components.spectrum import Spectrum, explained_variance
from tdfe_xr.steps.design import Question, model_for
from tdfe_xr.steps.stored.fit import Fit, turned


class Patterns:
    """Works out each thing once, for all the questions of a step."""

    def __init__(self, fits: Mapping[str, Fit], entry: Mapping[str, Any]) -> None:
        self.fits, self.entry = fits, dict(entry)
        self.on_samples = entry["share"] == schema.SHARED_SAMPLES
        self._others: dict[tuple[str, int], np.ndarray] = {}
        self._chances: dict[int, np.ndarray] = {}

    @cached_property
    def joint(self) -> strategies.Joint:
        layers = {name: fit.arrays for name, fit in self.fits.items()}
        join, balanced = (
            join_samples if self.on_samples else join_features,
            METHODS[self.entry["method"]].balances_layers,
        )
        return join(layers, self.entry["strategy"], self.entry["rank"], balanced)

    @cached_property
    def vectors(self) -> dict[str, np.ndarray]:
        """Each layer's sample vectors, which are the same for all if they share samples."""
        roots = zip(self.fits, self.joint.roots, strict=True)
        return {name: turned(hosvd.unit_columns(root), self.entry) for name, root in roots}

    @property
    def shared_vectors(self) -> np.ndarray:
        return next(iter(self.vectors.values()))

    def explained(self, vectors: np.ndarray) -> np.ndarray:
        """Components x layers: the share of each layer's variation."""
        return np.column_stack(
            [explained_variance(fit, schema.SAMPLE, vectors) for fit in self.fits.values()]
        )

    def above_noise(self, vectors: np.ndarray) -> np.ndarray:
        """Whether each exceeds the noise of some layer."""
        return np.any(
            [Spectrum.of(fit).evidence(schema.SAMPLE, vectors).above for fit in self.fits.values()], axis=0
        )

    def rows_for_rotation(self, vectors: np.ndarray) -> np.ndarray:
        return np.vstack([Spectrum.of(fit).rows_for_rotation(vectors) for fit in self.fits.values()])

    def stability(self, vectors: np.ndarray, units: np.ndarray, resamples: int, seed: int) -> np.ndarray:
        """Of the shared vectors, when these units of the samples are resampled."""
        count = vectors.shape[1]
        layers = [
            (fit.loadings / np.linalg.norm(fit.loadings))[:, : WIDTH * count] for fit in self.fits.values()
        ]

        def refit(mask: np.ndarray) -> np.ndarray:
            if self.entry["strategy"] == "kernel" and METHODS[self.entry["method"]].balances_layers:
                return hosvd.unit_columns(
                    _kernel_root([own[mask] - own[mask].mean(axis=0) for own in layers])[:, : count + 1]
                )
            return stability.leading(self.joint.roots[0][mask, : WIDTH * count], count + 1)

        masks = stability.resamples(units, resamples, seed)
        return stability.stability(
            vectors, masks, with_rotation(refit, self.entry, vectors, self.rows_for_rotation), True
        )

    def _in_others(self, name: str, place: int) -> np.ndarray:
        """A component as the other layers show it."""
        count = max(place + 1, SHOWN)
        if (name, count) not in self._others:
            others = [
                fit.loadings / np.linalg.norm(fit.loadings)
                for other, fit in self.fits.items()
                if other != name
            ]
            self._others[name, count] = _kernel_root([own[:, : WIDTH * count] for own in others])[:, :count]
        return held_out.pattern_in(self.shared_vectors[:, place], self._others[name, count])

    def layers_with(self, place: int) -> list[str]:
        """The layers that share a component, or else the one whose own it is."""
        count = min(max(place + 1, SHOWN), self.shared_vectors.shape[1])
        names, vector = list(self.fits), self.shared_vectors[:, [place]]
        owner = int(self.explained(vector).argmax())
        if len(names) == 1:
            return names
        if count not in self._chances:
            self._chances[count] = np.array([self._chances_of(name, count) for name in names])
        follows = self._chances[count][:, place] < held_out.BY_CHANCE
        n_others = follows.sum() - follows[owner]
        is_mostly_theirs = (self._in_others(names[owner], place) @ vector).item() ** 2 > 0.5
        if not (n_others and follows[owner]) and not (n_others > 1 and is_mostly_theirs):
            return [names[owner]]
        return [name for name, does in zip(names, follows, strict=True) if does]

    def _chances_of(self, name: str, count: int) -> np.ndarray:
        fit = self.fits[name]
        patterns = [self._in_others(name, at)[fit.present] for at in range(count)]
        return held_out.chance_of_following(fit.loadings[fit.present], patterns)

    def model(self, name: str, question: Question, choice: choose.Choice) -> Model | None:
        """A layer's model of chosen vectors, which its own features have not helped to build."""
        fit = self.fits[name]
        if not fit.method.models_noise or not choice.varying:
            return model_for(fit, question, choice)
        places = sorted({pick[0] for pick in choice.picks})
        if self.on_samples and len(self.fits) > 1:
            layers = [other for other in self.fits if any(other in self.layers_with(at) for at in places)]
            record = {"layers_with_component": layers}
        else:
            layers, record = [name], {}
        if layers != [name]:
            others = self.shared_vectors[:, : places[-1] + 1].copy()
            for place in places:
                others[:, place] = self._in_others(name, place)
            model = model_for(fit, question, replace(choice, held_out={schema.SAMPLE: others}))
            assert model is not None
            return replace(model, overfit=1.0, record=model.record | record | {"held_out": "layer"})
        model = model_for(fit, question, choice)
        assert model is not None
        model = replace(model, record=model.record | record)
        if question.tests_own or not record:
            return with_folds(fit, question, choice, model)
        warn(
            f"Component {choice.labels[schema.SAMPLE]} is the own of layer {name!r}: no other layer has its "
            "pattern, so nothing in that layer is selected as shared. select_components() gives its features."
        )
        return replace(model, overfit=np.inf)

    def model_and_choice(
        self, name: str, fit: Fit, question: Question
    ) -> tuple[Model | None, choose.Choice | None]:
        """For `answer_all`, under the calibrated method."""
        if (model := model_for(fit, question)) is not None:
            return model, None
        choice = choose.named({schema.SAMPLE: self.vectors[name]}, question.component)
        return self.model(name, question, choice), choice


def _kernel_root(loadings: list[np.ndarray]) -> np.ndarray:
    """The kernel strategy's vectors times their values, without its samples x samples matrices."""
    return hosvd.thin_root(np.hstack([own @ hosvd.gram_root(own.T @ own) for own in loadings]))
