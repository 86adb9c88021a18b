"""From a finished search to its model and its result."""

from pathlib import Path

import numpy as np

from foldwise.trainers.evaluation.metrics import predicted_classes
from foldwise.trainers.evaluation.selection import Selection, select
from foldwise.trainers.inference.saved_model import SavedModel
from foldwise.trainers.learners.registry import learner_for

from ..errors import Invalid
from ..evaluation.estimate import EVIDENCE_FILE, HeldOutPredictions, estimate
from ..evaluation.hard_examples import save_hard_examples
from ..jobs.delivery import deliverable_front
from ..report.formatting import population
from ..schemas.responses import EnsembleWeight, Result, Threshold, Trial, Weights
from .job_context import JobContext
from .job_run import JobRun
from .result_warnings import result_warnings


def finalize_job(run: JobRun, folder: Path) -> Result | None:
    """Write the model and the predictions behind its estimate. None if no trial has a score."""
    context, log = run.context, run.log
    best_id = context.delivering or log.progress.best_trial
    if best_id is None:
        if run.is_cancelled:
            return None
        errors = [trial.error for trial in log.trials.values() if trial.state == "failed"]
        raise Invalid(f"All {len(errors)} trial(s) failed. The first: {errors[0]}")
    candidates, problem = run.search.candidates.load(), context.problem
    refits = run.search.candidates.load_refits(None if context.is_ensemble else best_id)
    # A trial on the front is the best of those that cost no more than it does.
    within = candidates[best_id].costs if context.delivering else None
    selection = select(problem, candidates, context.is_ensemble, refits, within)
    _save_model(run, selection, folder / "model")
    evidence = HeldOutPredictions.of(problem, selection.held_out)
    evidence.save(folder / EVIDENCE_FILE)
    predictions = candidates[best_id].predictions
    save_hard_examples(
        folder, problem, predictions, selection.threshold, context.source_rows, context.files
    )
    described = {"of": population(context.job.spec)}
    best = log.trials[best_id]
    expected = estimate(problem, evidence).model_copy(update=described)
    baselines, threshold = run.baselines.estimates, _threshold(context, selection)
    assert best.weights is not None
    return Result(
        job=context.job.id,
        metric=context.problem.metric.name,
        best=Trial(**dict(best)),
        pareto=deliverable_front(log.trials.values(), context.spec.objectives or {}),
        estimate=expected,
        baselines=baselines
        and {name: b.model_copy(update=described) for name, b in baselines.items()},
        ensemble=[
            EnsembleWeight(trial=t, weight=share, model=log.trials[t].config.get("model", "mlp"))
            for t, share in selection.ensemble.shares.items()
        ],
        threshold=threshold,
        weights=Weights(total=best.weights, remaining=best.remaining_weights or 0),
        warnings=result_warnings(run, best, expected, threshold, selection),
    )


def _save_model(run: JobRun, selection: Selection, folder: Path) -> None:
    problem, configs, artifacts = run.context.problem, {}, {}
    for trial in selection.ensemble.shares:
        config = run.log.trials[trial].config
        configs[trial], artifacts[trial] = learner_for(config).finalize(
            problem.splits, config, run.search.candidates.artifacts(trial)
        )
    models = {config["model"] for config in configs.values()}
    code = {name: archive for name, archive in problem.code.items() if name in models}
    schema, threshold = run.context.schema, selection.threshold
    ensemble, pretrained = selection.ensemble, run.context.pretrained
    SavedModel(schema, ensemble, threshold, configs, artifacts, code, pretrained).save(folder)


def _threshold(context: JobContext, selection: Selection) -> Threshold | None:
    unseen = selection.held_out
    if selection.threshold is None or unseen.thresholds is None:
        return None
    is_called = predicted_classes(unseen.predicted, unseen.thresholds) == 1
    called = context.problem.targets.values[unseen.rows][is_called]
    ppv = float(np.mean(called)) if len(called) else None
    return Threshold(value=selection.threshold, label=context.schema.labels[1], ppv=ppv)
