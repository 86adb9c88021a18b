"""Full-batch optimizers that use curvature. None lets a model's training loss rise.

Points, gradients and steps are (models, parameters), and each model is solved on its own.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable

import torch
from torch import Tensor

from ..config import TrainConfig
from ..data.types import Rows
from ..models.parameters import StackedParameters
from ..models.stateful import Stateful
from .objective import Objective

MAX_RETRIES = 12
DAMPING_INCREASE, DAMPING_DECREASE, MIN_RAISED_DAMPING, MAX_DAMPING = 4.0, 3.0, 1e-6, 1e6
# Curvature below this fraction of the largest is float32's rounding, as with one-hot inputs.
TOLERANCE = 1e-6
# Above this, conjugate gradients cost less than the Gauss-Newton matrix itself.
MAX_DENSE_PARAMETERS, MAX_CG_STEPS = 400, 30
HISTORY_SIZE, MIN_CURVATURE = 10, 1e-10

# Maps one number for each model, (models, 1), to their steps.
StepFn = Callable[[Tensor], Tensor]


class Solver(Stateful, ABC):
    checkpointed = ("_state",)

    def __init__(self, config: TrainConfig, params: StackedParameters) -> None:
        self._config = config
        self._state: dict[str, Tensor] = {}  # the first axis of each is the model

    def step(
        self, params: StackedParameters, grads: StackedParameters, objective: Objective
    ) -> None:
        point = params.vectors()
        step_fn = self._step_fn(objective, point, objective.gradient(point, grads.vectors()))
        before, retries = objective.losses(point), torch.zeros_like(point[:, :1])
        for _ in range(MAX_RETRIES):
            step = step_fn(retries) * objective.mask
            is_worse = ~(objective.losses(point - step) <= before)[:, None]
            if not is_worse.any():
                break
            retries += is_worse
        step = step.masked_fill(is_worse, 0)
        params.set_vectors(point - step)
        self._after_step(step, retries)

    def keep(self, positions: Rows) -> None:
        self._state = {name: each[positions.tolist()] for name, each in self._state.items()}

    @abstractmethod
    def _step_fn(self, objective: Objective, point: Tensor, gradient: Tensor) -> StepFn:
        """Return the step to subtract, as a function of how many larger steps have failed."""

    @abstractmethod
    def _after_step(self, step: Tensor, retries: Tensor) -> None: ...


class Newton(Solver):
    def __init__(self, config: TrainConfig, params: StackedParameters) -> None:
        super().__init__(config, params)
        self._state["damping"] = params.flat.new_full((params.models, 1), config.damping)

    def _step_fn(self, objective: Objective, point: Tensor, gradient: Tensor) -> StepFn:
        solve = self._solver(objective, point, gradient)
        return lambda retries: solve(self._damping(retries))

    def _after_step(self, step: Tensor, retries: Tensor) -> None:
        self._state["damping"] = self._damping(retries) / DAMPING_DECREASE

    def _damping(self, retries: Tensor) -> Tensor:
        damping = self._state["damping"]
        raised = damping.clamp(min=MIN_RAISED_DAMPING) * DAMPING_INCREASE**retries
        return torch.where(retries > 0, raised.clamp(max=MAX_DAMPING), damping)

    def _solver(self, objective: Objective, point: Tensor, gradient: Tensor) -> StepFn:
        return _eigen_solver(objective.hessian(point), gradient)


class LevenbergMarquardt(Newton):
    def _solver(self, objective: Objective, point: Tensor, gradient: Tensor) -> StepFn:
        if point.shape[1] <= MAX_DENSE_PARAMETERS and objective.has_jacobians:
            return _eigen_solver(objective.gauss_newton(point), gradient)
        product = objective.gauss_newton_product(point)
        return lambda damping: _conjugate_gradients(product, damping, gradient)


class Lbfgs(Solver):
    """The steps of `torch.optim.LBFGS` at a rate of 1, halved where they would raise the loss."""

    def _step_fn(self, objective: Objective, point: Tensor, gradient: Tensor) -> StepFn:
        state = self._state
        if state:
            self._update_history(-state["step"], gradient - state["gradient"])
        else:
            # (models, history, parameters), oldest first; an empty entry has no effect.
            empty = point.new_zeros(len(point), HISTORY_SIZE, point.shape[1])
            state["moves"] = state["changes"] = empty
            state["scale"] = gradient.abs().sum(dim=1, keepdim=True).reciprocal().clamp(max=1)
        state["gradient"] = gradient
        # The two-loop recursion (Nocedal, 1980), over the changes in parameters and in gradient.
        pairs = list(zip(state["moves"].unbind(1), state["changes"].unbind(1), strict=True))
        curvatures = [_dot(move, change).clamp(min=MIN_CURVATURE) for move, change in pairs]
        step, alphas = gradient.clone(), []
        for (move, change), curvature in zip(pairs[::-1], curvatures[::-1], strict=True):
            alphas.append(_dot(move, step) / curvature)
            step -= alphas[-1] * change
        step *= state["scale"]
        for (move, change), curvature in zip(pairs, curvatures, strict=True):
            step += (alphas.pop() - _dot(change, step) / curvature) * move
        return lambda retries: step / 2**retries

    def _update_history(self, move: Tensor, change: Tensor) -> None:
        state, curvature = self._state, _dot(move, change)
        is_convex = curvature > MIN_CURVATURE  # (models, 1)
        for name, newest in (("moves", move), ("changes", change)):
            longer = torch.cat([state[name][:, 1:], newest[:, None]], dim=1)
            state[name] = torch.where(is_convex[..., None], longer, state[name])
        # Where the loss curves downward the last step was too short, so the next is larger.
        larger = (2 * state["scale"]).clamp(max=1 / MIN_RAISED_DAMPING)
        kept = torch.where(curvature < 0, larger, state["scale"])
        state["scale"] = torch.where(is_convex, curvature / _dot(change, change), kept)

    def _after_step(self, step: Tensor, retries: Tensor) -> None:
        state, is_stuck = self._state, retries == MAX_RETRIES
        state["step"], state["scale"] = step, state["scale"].masked_fill(is_stuck, 1)
        for name in ("moves", "changes"):
            state[name] = state[name].masked_fill(is_stuck[..., None], 0)


def _eigen_solver(curvature: Tensor, gradient: Tensor) -> StepFn:
    """Use absolute eigenvalues, or the step would head for a saddle (Dauphin et al., 2014)."""
    values, vectors = torch.linalg.eigh(curvature.double().nan_to_num(0, 0, 0))
    values = values.abs()  # (models, parameters)
    projected = gradient.double()[:, None].bmm(vectors)[:, 0]
    cutoff = TOLERANCE * values.amax(dim=1, keepdim=True)

    def solve(damping: Tensor) -> Tensor:
        damped = values + damping
        scaled = torch.where(damped > cutoff, projected / damped, 0)
        return vectors.bmm(scaled[..., None])[..., 0].float()

    return solve


def _conjugate_gradients(
    product: Callable[[Tensor], Tensor], damping: Tensor, gradient: Tensor
) -> Tensor:
    step, residual, direction = torch.zeros_like(gradient), gradient, gradient
    tiny, error = torch.finfo(gradient.dtype).tiny, _dot(gradient, gradient)
    threshold = TOLERANCE * error
    for _ in range(MAX_CG_STEPS):
        mapped = product(direction) + damping * direction
        length = torch.where(error > threshold, error / _dot(direction, mapped).clamp(min=tiny), 0)
        step, residual = step + length * direction, residual - length * mapped
        error, earlier = _dot(residual, residual), error
        if (error <= threshold).all():
            break
        direction = residual + error / earlier.clamp(min=tiny) * direction
    return step


def _dot(first: Tensor, second: Tensor) -> Tensor:
    return (first * second).sum(dim=1, keepdim=True)


SOLVERS: dict[str, type[Solver]] = {
    "newton": Newton,
    "levenberg_marquardt": LevenbergMarquardt,
    "lbfgs": Lbfgs,
}
