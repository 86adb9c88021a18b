"""Any `nn.Module` as a network: one skeleton, run on each member's tensors in turn.

Its buffers, such as batch normalisation's statistics, lie in the stack beside the biases with a
gradient of zero. So they are kept, averaged, restored and delivered just as weights are.
"""

import inspect
import math
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call

from ..config import MAX_NEWTON_WEIGHTS, TrainConfig
from ..learners.base import TrialError
from .base import Network, OutputGradFn, Views
from .cnn import cnn
from .custom_loader import load_factory
from .dropout import Masks
from .parameters import ParameterLayout

MAX_EXACT_FLOAT = 2**24
Tensors = dict[str, Tensor]


class InvalidModule(TrialError):
    """The module cannot be trained. The message names the cause and the fix."""


class _Holder(nn.Module):
    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, action: Callable[..., Tensor], *arguments: Any) -> Tensor:
        return action(*arguments)


class ModuleNetwork(Network):
    """`image` is (height, width, channels). `code` is the archive of a user's own model."""

    def __init__(
        self,
        config: TrainConfig,
        inputs: int,
        image: tuple[int, int, int] | None,
        outputs: int,
        code: bytes | None,
        device: torch.device,
    ) -> None:
        self._config, self._inputs, self._image, self.outputs = config, inputs, image, outputs
        self._code, self._device = code, device
        module = self._holder
        trained = {name: each for name, each in module.named_parameters() if each.requires_grad}
        if not trained:
            raise InvalidModule(f"The model {config.model!r} has no parameters to train.")
        self._trained = list(trained)
        self._fixed = [name for name in self._templates if name not in trained]
        self._shared = {
            name: each.nan_to_num()
            for name, each in module.named_buffers()
            if name not in self._templates
        }
        self.parameter_count = sum(each.numel() for each in module.parameters())
        if config.optimizer == "newton" and self.parameter_count > MAX_NEWTON_WEIGHTS:
            raise InvalidModule(
                f"optimizer=newton takes at most {MAX_NEWTON_WEIGHTS:,} weights, and the model "
                f"has {self.parameter_count:,}. Use levenberg_marquardt or lbfgs."
            )
        shapes = {name: (1, each.numel()) for name, each in self._templates.items()}
        weights = {name: shapes.pop(name) for name, each in trained.items() if each.dim() > 1}
        self.layout = ParameterLayout(dict(weights), dict(shapes))
        self.max_width, self.work = self._measure()

    def parameter_type(self, dtype: torch.dtype) -> torch.dtype:
        return torch.float32

    def drawn(self, seed: int) -> Tensors:
        """A fresh module's tensors, each as its view in the stack holds it."""
        tensors = _tensors(_Holder(self._build(seed)))
        for name, each in tensors.items():
            is_whole = not each.is_floating_point()
            if each.is_complex() or (is_whole and (each.long().abs() > MAX_EXACT_FLOAT).any()):
                raise InvalidModule(
                    f"The model's {name} does not fit in float32, as all its tensors must."
                )
        return {name: self._flat(each) for name, each in tensors.items()}

    def forward(self, views: Views, x: Tensor) -> Tensor:
        if x.shape[1] == 1:
            # A module that calls `squeeze` would lose the axis of a lone row.
            return self.forward(views, x.repeat(1, 2, 1))[:, :1]
        self._set_training(False)
        with torch.set_grad_enabled(views[self._trained[0]].requires_grad):
            each = [self._as(self._own(views, m), self._run, rows) for m, rows in enumerate(x)]
        return torch.stack(each)

    def forward_backward(
        self,
        views: Views,
        x: Tensor,
        output_grad: OutputGradFn,
        gradients: Views,
        masks: Masks | None,
    ) -> Tensor:
        def descend(model: int, leaves: list[Tensor], slopes: list[Tensor]) -> Tensor:
            output = self._run(x[model])
            delta = output_grad(output.detach()[None], slice(model, model + 1))[0]
            found = torch.autograd.grad(output, leaves, delta, materialize_grads=True)
            torch._foreach_copy_(slopes, found)
            return output.detach()

        # A line search needs a loss that stays put, which dropout and batch statistics would not.
        self._set_training(not self._config.is_second_order)
        # Casting here, not in autocast, spares a copy of each gradient on its way back.
        outputs, dtype = [], torch.float32 if self._code else x.dtype
        for model, (state, slopes) in enumerate(self._models(views, gradients)):
            tensors = {name: self._typed(name, each, dtype) for name, each in state.items()}
            leaves = [tensors[name].requires_grad_() for name in self._trained]
            outputs.append(self._as(tensors, descend, model, leaves, slopes))
            for name in self._fixed:
                # Counters are copies, and a module may assign to a buffer.
                if tensors[name] is not state[name]:
                    state[name].copy_(tensors[name].detach())
        self._check_shared()
        return torch.stack(outputs)

    def _check_shared(self) -> None:
        for name, first in self._shared.items():
            if not torch.equal(self._holder.get_buffer(name).nan_to_num(), first):
                raise InvalidModule(
                    f"The buffer {name.partition('.')[2]} starts with infinities, so all folds "
                    "share it, but training changes it. Start it at a large finite number."
                )

    def _as(self, tensors: Tensors, action: Callable[..., Tensor], *arguments: Any) -> Tensor:
        """Act while the skeleton has these tensors: a backward pass, too, may run its layers."""
        return functional_call(
            self._holder, tensors, (action, *arguments), tie_weights=self._is_tied
        )

    def _run(self, rows: Tensor) -> Tensor:
        with torch.autocast(rows.device.type, torch.bfloat16, rows.dtype == torch.bfloat16, False):
            output = self._skeleton(*self._arguments(rows))
        return self._checked(output, len(rows)).float()

    def _checked(self, output: Any, rows: int) -> Tensor:
        wanted = (rows, self.outputs)
        if isinstance(output, Tensor) and wanted in (output.shape, (*output.shape, 1)):
            return output.reshape(wanted)
        found = f"shape {tuple(output.shape)}" if isinstance(output, Tensor) else type(output)
        raise InvalidModule(
            f"The model {self._config.model!r} answered {rows} rows with {found}. Return a tensor "
            f"of (rows, outputs), here {wanted}, with no softmax or sigmoid."
        )

    def _arguments(self, rows: Tensor) -> tuple[Tensor, ...]:
        if "image" not in self._sizes:
            return (rows,)
        assert self._image
        pixels = math.prod(self._image)
        images = rows[:, :pixels].unflatten(1, self._image).permute(0, 3, 1, 2)
        if self._code:
            # Channels last is faster, but would break a module that calls `view`. With one channel
            # `contiguous` would leave the strides that make torch choose it.
            images = images.clone(memory_format=torch.contiguous_format)
        return (images, rows[:, pixels:]) if "inputs" in self._sizes else (images,)

    def _models(self, views: Views, gradients: Views) -> list[tuple[Tensors, list[Tensor]]]:
        """Each member's tensors and their gradients, which last until the stacks are replaced."""
        bound = self._bound
        if bound.get("views") is not views or bound["gradients"] is not gradients:
            models = []
            for model in range(len(views[self._trained[0]])):
                # Unlike `detach`, `data` does not tell autograd that a write to one buffer of the
                # stack changes them all.
                state = {name: self._shaped(name, v[model]).data for name, v in views.items()}
                slopes = [self._shaped(name, gradients[name][model]) for name in self._trained]
                models.append((state, slopes))
            bound.update(views=views, gradients=gradients, models=models)
        return bound["models"]

    def _own(self, views: Views, model: int) -> Tensors:
        tensors = {name: self._shaped(name, view[model]) for name, view in views.items()}
        return tensors | {name: self._typed(name, tensors[name].data) for name in self._fixed}

    def _shaped(self, name: str, flat: Tensor) -> Tensor:
        template = self._templates[name]
        if self._is_channels_last(template):
            return flat.view(template.permute(0, 2, 3, 1).shape).permute(0, 3, 1, 2)
        return flat.view(template.shape)

    def _flat(self, tensor: Tensor) -> Tensor:
        laid_out = tensor.permute(0, 2, 3, 1) if self._is_channels_last(tensor) else tensor
        return laid_out.detach().reshape(1, -1).float()

    def _is_channels_last(self, tensor: Tensor) -> bool:
        return tensor.dim() == 4 and not self._code

    def _typed(self, name: str, tensor: Tensor, of_weights: torch.dtype = torch.float32) -> Tensor:
        if name in self.layout.weights:
            return tensor.to(of_weights)
        dtype = self._templates[name].dtype
        return tensor if dtype.is_floating_point else tensor.round().to(dtype)

    def _set_training(self, is_training: bool) -> None:
        if self._skeleton.training != is_training:
            self._skeleton.train(is_training)

    def _build(self, seed: int) -> nn.Module:
        settings = dict(self._config.own) if self._code else {"config": self._config}
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            module = self._factory(**self._sizes, **settings)
            if not isinstance(module, nn.Module):
                raise InvalidModule(
                    f"The factory of {self._config.model!r} returned {type(module)}. Return a "
                    "torch.nn.Module."
                )
            # Lazy layers take their shapes from a first call.
            with torch.no_grad():
                output = module.float().eval()(*self._arguments(torch.zeros(2, self._inputs)))
            self._checked(output, 2)
        return module

    def _measure(self) -> tuple[int, int]:
        sizes, work = [2 * self._inputs], [2 * self.parameter_count]

        def note(layer: nn.Module, _: Any, output: Any) -> None:
            if isinstance(output, Tensor):
                sizes.append(output.numel())
                weight = getattr(layer, "weight", None)
                if isinstance(weight, Tensor) and weight.dim() > 1:
                    work.append(output.numel() * weight[0].numel())

        layers = (m for m in self._skeleton.modules() if not isinstance(m, torch.jit.ScriptModule))
        hooks = [layer.register_forward_hook(note) for layer in layers]
        with torch.no_grad():
            self._skeleton(*self._arguments(torch.zeros(2, self._inputs, device=self._device)))
        for hook in hooks:
            hook.remove()
        return max(sizes) // 2, sum(work) // 2

    @cached_property
    def _factory(self) -> Callable[..., nn.Module]:
        return load_factory(self._code) if self._code else cnn

    @cached_property
    def _sizes(self) -> Mapping[str, Any]:
        """What the factory asks to be told of the data."""
        asked = inspect.signature(self._factory).parameters
        sizes: dict[str, Any] = {"inputs": self._inputs, "outputs": self.outputs}
        if "image" in asked:
            assert self._image, "planning refuses such a job"
            height, width, channels = self._image
            sizes["image"] = (channels, height, width)
            sizes["inputs"] -= math.prod(self._image)
        return {name: size for name, size in sizes.items() if name in asked}

    @cached_property
    def _skeleton(self) -> nn.Module:
        # Always from one seed, so that a random tensor which it does not register stays the same.
        return self._build(0).to(self._device)

    @cached_property
    def _holder(self) -> nn.Module:
        return _Holder(self._skeleton)

    @cached_property
    def _templates(self) -> Tensors:
        return _tensors(self._holder)

    @cached_property
    def _is_tied(self) -> bool:
        """Whether one tensor has several names. Looking for that at every step takes time."""
        return len(_tensors(self._holder, remove_duplicate=False)) > len(self._templates)

    @cached_property
    def _bound(self) -> dict[str, Any]:
        return {}


def _tensors(module: nn.Module, **options: Any) -> Tensors:
    """A buffer with infinities, such as an attention mask, could not be averaged, and stays put."""
    buffers = {
        name: each for name, each in module.named_buffers(**options) if each.isfinite().all()
    }
    return dict(module.named_parameters(**options)) | buffers
