"""Predicting with a delivered model. REST, the command line and the export all come here."""

from dataclasses import replace
from pathlib import Path

from ..data.pretrained.image_embeddings import ImageEmbedder
from ..data.types import Inputs
from ..evaluation.metrics import predicted_classes
from ..learners.registry import learner_for
from .prediction import Prediction
from .saved_model import SavedModel


class EnsemblePredictor:
    def __init__(self, source: Path | SavedModel) -> None:
        saved = source if isinstance(source, SavedModel) else SavedModel.load(source)
        self.schema, self._ensemble, self._threshold = saved.schema, saved.ensemble, saved.threshold
        if saved.pretrained:
            self.schema = replace(self.schema, image_embedder=ImageEmbedder(saved.pretrained))
        self._trials = {
            trial: learner_for(config).load(
                saved.schema, config, saved.artifacts[trial], saved.code
            )
            for trial, config in saved.configs.items()
        }

    def predict(self, inputs: Inputs) -> Prediction:
        each = {trial: predictor.predict(inputs) for trial, predictor in self._trials.items()}
        predicted = self._ensemble.combine(each)
        if self.schema.task == "regression":
            return Prediction(self.schema, predicted, None)
        return Prediction(self.schema, predicted_classes(predicted, self._threshold), predicted)
