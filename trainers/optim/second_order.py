"""Full-batch steps that use curvature. None of them lets a member's training loss rise.

Points, gradients and steps are (members, parameters), and each member is solved on its own.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable

import torch
from torch import Tensor

from ..config import TrainConfig
from ..data.types import Rows
from ..models.parameters import StackedParameters
from .objective import Objective

MAX_RETRIES = 12
DAMPING_RISE, DAMPING_FALL, MIN_RAISED_DAMPING, MAX_DAMPING = 4.0, 3.0, 1e-6, 1e6
# Curvature below this share of the largest is float32's rounding, as with one-hot inputs.
FLAT = 1e-6
# Above this, conjugate gradients cost less than the Gauss-Newton matrix itself.
MAX_DENSE_PARAMETERS, CONJUGATE_STEPS = 400, 30
HISTORY, MIN_CURVATURE = 10, 1e-10

# From one number for each member, (members, 1), to their steps.
Steps = Callable[[Tensor], Tensor]


class Solver(ABC):
    def __init__(self, config: TrainConfig, parameters: StackedParameters) -> None:
        self._config = config
        self._state: dict[str, Tensor] = {}  # the first axis of each is the member

    def step(
        self, parameters: StackedParameters, gradients: StackedParameters, objective: Objective
    ) -> None:
        point = parameters.vectors()
        steps = self._plan(objective, point, objective.gradient(point, gradients.vectors()))
        before, retries = objective.losses(point), torch.zeros_like(point[:, :1])
        for _ in range(MAX_RETRIES):
            step = objective.confined(steps(retries))
            is_worse = ~(objective.losses(point - step) <= before)[:, None]
            if not is_worse.any():
                break
            retries += is_worse
        step = step.masked_fill(is_worse, 0)
        parameters.set_vectors(point - step)
        self._learn(step, retries)

    def keep(self, positions: Rows) -> None:
        self._state = {name: each[positions.tolist()] for name, each in self._state.items()}

    @abstractmethod
    def _plan(self, objective: Objective, point: Tensor, gradient: Tensor) -> Steps:
        """What to subtract, given how many bolder steps have failed."""

    @abstractmethod
    def _learn(self, step: Tensor, retries: Tensor) -> None: ...


class Newton(Solver):
    def __init__(self, config: TrainConfig, parameters: StackedParameters) -> None:
        super().__init__(config, parameters)
        self._state["damping"] = parameters.flat.new_full((parameters.models, 1), config.damping)

    def _plan(self, objective: Objective, point: Tensor, gradient: Tensor) -> Steps:
        solve = self._solver(objective, point, gradient)
        return lambda retries: solve(self._damping(retries))

    def _learn(self, step: Tensor, retries: Tensor) -> None:
        self._state["damping"] = self._damping(retries) / DAMPING_FALL

    def _damping(self, retries: Tensor) -> Tensor:
        damping = self._state["damping"]
        raised = damping.clamp(min=MIN_RAISED_DAMPING) * DAMPING_RISE**retries
        return torch.where(retries > 0, raised.clamp(max=MAX_DAMPING), damping)

    def _solver(self, objective: Objective, point: Tensor, gradient: Tensor) -> Steps:
        return _by_eigenvectors(objective.hessian(point), gradient)


class LevenbergMarquardt(Newton):
    def _solver(self, objective: Objective, point: Tensor, gradient: Tensor) -> Steps:
        if point.shape[1] <= MAX_DENSE_PARAMETERS and objective.has_jacobians:
            return _by_eigenvectors(objective.gauss_newton(point), gradient)
        product = objective.gauss_newton_product(point)
        return lambda damping: _by_conjugate_gradients(product, damping, gradient)


class Lbfgs(Solver):
    """The steps of `torch.optim.LBFGS` at a rate of 1, halved where they would raise the loss."""

    def _plan(self, objective: Objective, point: Tensor, gradient: Tensor) -> Steps:
        state = self._state
        if state:
            self._remember(-state["step"], gradient - state["gradient"])
        else:
            # (members, history, parameters), oldest first; an empty entry has no effect.
            state["moves"] = state["changes"] = point.new_zeros(len(point), HISTORY, point.shape[1])
            state["scale"] = gradient.abs().sum(dim=1, keepdim=True).reciprocal().clamp(max=1)
        state["gradient"] = gradient
        pairs = list(zip(state["moves"].unbind(1), state["changes"].unbind(1), strict=True))
        curvatures = [_dot(move, change).clamp(min=MIN_CURVATURE) for move, change in pairs]
        step, shares = gradient.clone(), []
        for (move, change), curvature in zip(pairs[::-1], curvatures[::-1], strict=True):
            shares.append(_dot(move, step) / curvature)
            step -= shares[-1] * change
        step *= state["scale"]
        for (move, change), curvature in zip(pairs, curvatures, strict=True):
            step += (shares.pop() - _dot(change, step) / curvature) * move
        return lambda retries: step / 2**retries

    def _remember(self, move: Tensor, change: Tensor) -> None:
        state, curvature = self._state, _dot(move, change)
        is_convex = curvature > MIN_CURVATURE  # (members, 1)
        for name, newest in (("moves", move), ("changes", change)):
            longer = torch.cat([state[name][:, 1:], newest[:, None]], dim=1)
            state[name] = torch.where(is_convex[..., None], longer, state[name])
        # Where the loss curves downward the last step was too short, so the next is bolder.
        bolder = (2 * state["scale"]).clamp(max=1 / MIN_RAISED_DAMPING)
        kept = torch.where(curvature < 0, bolder, state["scale"])
        state["scale"] = torch.where(is_convex, curvature / _dot(change, change), kept)

    def _learn(self, step: Tensor, retries: Tensor) -> None:
        state, is_stuck = self._state, retries == MAX_RETRIES
        state["step"], state["scale"] = step, state["scale"].masked_fill(is_stuck, 1)
        for name in ("moves", "changes"):
            state[name] = state[name].masked_fill(is_stuck[..., None], 0)


def _by_eigenvectors(curvature: Tensor, gradient: Tensor) -> Steps:
    """Negative curvature counts as positive, or the step would climb towards a saddle."""
    values, vectors = torch.linalg.eigh(curvature.double().nan_to_num(0, 0, 0))
    values = values.abs()  # (members, parameters)
    along = gradient.double()[:, None].bmm(vectors)[:, 0]
    least = FLAT * values.amax(dim=1, keepdim=True)

    def solve(damping: Tensor) -> Tensor:
        damped = values + damping
        scaled = torch.where(damped > least, along / damped, 0)
        return vectors.bmm(scaled[..., None])[..., 0].float()

    return solve


def _by_conjugate_gradients(
    product: Callable[[Tensor], Tensor], damping: Tensor, gradient: Tensor
) -> Tensor:
    step, residual, direction = torch.zeros_like(gradient), gradient, gradient
    tiny, error = torch.finfo(gradient.dtype).tiny, _dot(gradient, gradient)
    small_enough = FLAT * error
    for _ in range(CONJUGATE_STEPS):
        bent = product(direction) + damping * direction
        length = torch.where(error > small_enough, error / _dot(direction, bent).clamp(min=tiny), 0)
        step, residual = step + length * direction, residual - length * bent
        error, earlier = _dot(residual, residual), error
        if (error <= small_enough).all():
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
