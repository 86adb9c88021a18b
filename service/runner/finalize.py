"""From a finished search to its model and its result."""

from pathlib import Path

import numpy as np

from foldwise.trainers.evaluation.metrics import predicted_classes
from foldwise.trainers.evaluation.selection import Selection, select
from foldwise.trainers.inference.saved_model import SavedModel
from foldwise.trainers.learners.network_hyperparameters import DEFAULTS
from foldwise.trainers.training.refit import final_artifacts

from ..errors import Invalid
from ..evaluation.estimate import EVIDENCE_FILE, HeldOutPredictions, estimate
from ..evaluation.hard_examples import save_hard_examples
from ..report.formatting import population
from ..schemas.responses import EnsembleWeight, Result, Threshold, Trial, Weights
from .job_context import JobContext
from .job_run import JobRun
from .result_warnings import result_warnings


def finalize_job(search: JobRun, folder: Path) -> Result | None:
    """Write the model and its evidence. None if the job was cancelled before any score."""
    context, trial_log = search.context, search.trial_log
    best_id = trial_log.progress.best_trial
    if best_id is None:
        if search.is_cancelled:
            return None
        errors = [trial.error for trial in trial_log.in_state("failed")]
        raise Invalid(f"All {len(errors)} trial(s) failed. The first: {errors[0]}")
    candidates, problem = search.trials.candidate_store.candidates(), context.problem
    selection = select(
        problem,
        candidates,
        bool(context.spec.ensemble),
        search.trials.candidate_store.refits(best_id),
    )
    _save_model(search, selection, folder / "model")
    evidence = HeldOutPredictions.of(problem, selection.held_out)
    evidence.save(folder / EVIDENCE_FILE)
    predictions = candidates[best_id].predictions
    save_hard_examples(
        folder,
        problem,
        predictions,
        selection.threshold,
        context.source_rows,
        context.files,
    )
    described = {"of": population(context.job.spec)}
    best, expected = (
        trial_log.trials[best_id],
        estimate(problem, evidence).model_copy(update=described),
    )
    baselines, threshold = search.baseline_phase.estimates, _threshold(context, selection)
    assert best.weights is not None
    return Result(
        job=context.job.id,
        metric=context.problem.metric.name,
        best=Trial(**dict(best)),
        estimate=expected,
        baselines=baselines
        and {name: b.model_copy(update=described) for name, b in baselines.items()},
        ensemble=[
            EnsembleWeight(trial=t, weight=share) for t, share in selection.ensemble.shares.items()
        ],
        threshold=threshold,
        weights=Weights(total=best.weights, remaining=best.remaining_weights or 0),
        warnings=result_warnings(search, best, expected, threshold, selection),
    )


def _save_model(search: JobRun, selection: Selection, folder: Path) -> None:
    context, chosen = search.context, selection.ensemble.shares
    networks = {}
    for trial in chosen:
        arrays = search.trials.candidate_store.networks(trial)
        networks[trial] = final_artifacts(context.problem.splits, arrays)
    models = {search.trial_log.trials[trial].config.get("model") for trial in chosen}
    model = SavedModel(
        context.schema,
        selection.ensemble,
        selection.threshold,
        configs={trial: DEFAULTS | search.trial_log.trials[trial].config for trial in chosen},
        networks=networks,
        code={name: code for name, code in context.problem.code.items() if name in models},
    )
    model.save(folder)


def _threshold(context: JobContext, selection: Selection) -> Threshold | None:
    unseen = selection.held_out
    if selection.threshold is None or unseen.thresholds is None:
        return None
    is_called = predicted_classes(unseen.predicted, unseen.thresholds) == 1
    called = context.problem.targets.values[unseen.rows][is_called]
    ppv = float(np.mean(called)) if len(called) else None
    return Threshold(value=selection.threshold, label=context.schema.labels[1], ppv=ppv)
