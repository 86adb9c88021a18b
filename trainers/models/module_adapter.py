"""Any `nn.Module` as a network: one instance, called with each model's tensors in turn.

Its buffers, such as batch normalisation's statistics, are stacked with the biases and have a
gradient of zero. So they are averaged, restored and saved just as weights are.
"""

import inspect
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call

from ..config import MAX_NEWTON_WEIGHTS, TrainConfig
from ..learners.base import TrialError
from .base import Network, OutputGradFn, Views
from .cnn import make_cnn
from .custom_loader import load_factory
from .dropout import Masks
from .parameters import ParameterLayout

MAX_EXACT_FLOAT = 2**24  # float32 holds every integer up to this
Tensors = dict[str, Tensor]


class InvalidModule(TrialError):
    """The module cannot be trained. The message names the cause and the fix."""


class _Holder(nn.Module):
    """Lets `functional_call` run any function while `module` has the given tensors."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, action: Callable[..., Tensor], *args: Any) -> Tensor:
        return action(*args)


class ModuleNetwork(Network):
    """`image` is (height, width, channels). `code` is the archive of a custom model."""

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
        self._factory: Callable[..., nn.Module] = load_factory(code) if code else make_cnn
        self._sizes = self._data_arguments()
        # Always from one seed, so that a random tensor which it does not register stays the same.
        self._module = self._build(0).to(device)
        self._holder = module = _Holder(self._module)
        self._templates = _tensors(module)  # the shapes and dtypes of what each model has
        # Checked once, since `functional_call` takes time to look for tied weights.
        self._is_tied = len(_tensors(module, remove_duplicate=False)) > len(self._templates)
        self._split_from: tuple[Views, Views] = ({}, {})
        self._split: list[tuple[Tensors, list[Tensor]]] = []
        trained = {name: each for name, each in module.named_parameters() if each.requires_grad}
        if not trained:
            raise InvalidModule(f"The model {config.model!r} has no parameters to train.")
        self._trained = list(trained)
        self._untrained = [name for name in self._templates if name not in trained]
        # Buffers that `_tensors` left out. All models share them, so they must never change.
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
        # Only matrices and kernels count as weights, which are decayed.
        shapes = {name: (1, each.numel()) for name, each in self._templates.items()}
        weights = {name: shapes.pop(name) for name, each in trained.items() if each.dim() > 1}
        self.layout = ParameterLayout(weights, shapes)
        self.max_width, self.multiplications = self._measure()

    def parameter_dtype(self, input_dtype: torch.dtype) -> torch.dtype:
        return torch.float32  # autocast does the casting

    def initial_tensors(self, seed: int) -> Tensors:
        """Return a newly initialised module's parameters and buffers, each as (1, size)."""
        tensors = _tensors(_Holder(self._build(seed)))
        for name, each in tensors.items():
            is_integer = not each.is_floating_point()
            if each.is_complex() or (is_integer and (each.long().abs() > MAX_EXACT_FLOAT).any()):
                raise InvalidModule(f"The model's {name} cannot be stored as float32.")
        return {name: self._flatten(each) for name, each in tensors.items()}

    def forward(self, views: Views, x: Tensor) -> Tensor:
        if x.shape[1] == 1:
            # A module that calls `squeeze` would lose the axis of a lone row.
            return self.forward(views, x.repeat(1, 2, 1))[:, :1]
        self._set_training(False)
        with torch.set_grad_enabled(views[self._trained[0]].requires_grad):
            pairs = ((self._tensors_of(views, model), rows) for model, rows in enumerate(x))
            return torch.stack([self._call_with(own, self._run, rows) for own, rows in pairs])

    def forward_backward(
        self, views: Views, x: Tensor, output_grad: OutputGradFn, grads: Views, masks: Masks | None
    ) -> Tensor:
        def backprop(model: int, leaves: list[Tensor], out: list[Tensor]) -> Tensor:
            output = self._run(x[model])
            delta = output_grad(output.detach()[None], slice(model, model + 1))[0]
            found = torch.autograd.grad(output, leaves, delta, materialize_grads=True)
            torch._foreach_copy_(out, found)
            return output.detach()

        # A line search needs a deterministic loss, so no dropout and no batch statistics.
        self._set_training(not self._config.is_second_order)
        # Casting here, not in autocast, saves a copy of each gradient.
        outputs, dtype = [], torch.float32 if self._code else x.dtype
        for model, (state, out) in enumerate(self._split_by_model(views, grads)):
            tensors = {name: self._cast(name, each, dtype) for name, each in state.items()}
            leaves = [tensors[name].requires_grad_() for name in self._trained]
            outputs.append(self._call_with(tensors, backprop, model, leaves, out))
            for name in self._untrained:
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

    def _call_with(self, tensors: Tensors, action: Callable[..., Tensor], *args: Any) -> Tensor:
        """Run `action` with these tensors swapped in. A backward pass may recompute layers."""
        return functional_call(self._holder, tensors, (action, *args), tie_weights=self._is_tied)

    def _run(self, rows: Tensor) -> Tensor:
        is_bfloat16 = rows.dtype == torch.bfloat16
        with torch.autocast(rows.device.type, torch.bfloat16, is_bfloat16, cache_enabled=False):
            output = self._module(*self._module_inputs(rows))
        return self._check_output(output, len(rows)).float()

    def _check_output(self, output: Any, rows: int) -> Tensor:
        wanted = (rows, self.outputs)
        if isinstance(output, Tensor) and wanted in (output.shape, (*output.shape, 1)):
            return output.reshape(wanted)
        found = f"shape {tuple(output.shape)}" if isinstance(output, Tensor) else type(output)
        raise InvalidModule(
            f"The model {self._config.model!r} returned {found} for {rows} rows. Return a tensor "
            f"of (rows, outputs), here {wanted}, with no softmax or sigmoid."
        )

    def _module_inputs(self, rows: Tensor) -> tuple[Tensor, ...]:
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

    def _split_by_model(self, views: Views, grads: Views) -> list[tuple[Tensors, list[Tensor]]]:
        """Return each model's tensors and gradients, cached until either argument is replaced."""
        if self._split_from[0] is not views or self._split_from[1] is not grads:
            self._split_from, self._split = (views, grads), []
            for model in range(len(views[self._trained[0]])):
                # Unlike `detach`, `data` has its own version counter, so that autograd does not
                # take a write to one buffer for a change to every tensor that shares its storage.
                state = {name: self._unflatten(name, v[model]).data for name, v in views.items()}
                model_grads = [self._unflatten(name, grads[name][model]) for name in self._trained]
                self._split.append((state, model_grads))
        return self._split

    def _tensors_of(self, views: Views, model: int) -> Tensors:
        tensors = {name: self._unflatten(name, view[model]) for name, view in views.items()}
        return tensors | {name: self._cast(name, tensors[name].data) for name in self._untrained}

    def _unflatten(self, name: str, flat: Tensor) -> Tensor:
        template = self._templates[name]
        if self._is_channels_last(template):
            return flat.view(template.permute(0, 2, 3, 1).shape).permute(0, 3, 1, 2)
        return flat.view(template.shape)

    def _flatten(self, tensor: Tensor) -> Tensor:
        laid_out = tensor.permute(0, 2, 3, 1) if self._is_channels_last(tensor) else tensor
        return laid_out.detach().reshape(1, -1).float()

    def _is_channels_last(self, tensor: Tensor) -> bool:
        return tensor.dim() == 4 and not self._code

    def _cast(self, name: str, tensor: Tensor, weight_dtype: torch.dtype = torch.float32) -> Tensor:
        """Convert from the float32 of the stacked parameters to the dtype that the module needs."""
        if name in self.layout.weights:
            return tensor.to(weight_dtype)
        dtype = self._templates[name].dtype
        return tensor if dtype.is_floating_point else tensor.round().to(dtype)

    def _set_training(self, is_training: bool) -> None:
        if self._module.training != is_training:
            self._module.train(is_training)

    def _build(self, seed: int) -> nn.Module:
        arguments = dict(self._config.own) if self._code else {"config": self._config}
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            module = self._factory(**self._sizes, **arguments)
            if not isinstance(module, nn.Module):
                raise InvalidModule(
                    f"The factory of {self._config.model!r} returned {type(module)}. Return a "
                    "torch.nn.Module."
                )
            # Lazy layers take their shapes from a first call.
            with torch.no_grad():
                output = module.float().eval()(*self._module_inputs(torch.zeros(2, self._inputs)))
            self._check_output(output, 2)
        return module

    def _measure(self) -> tuple[int, int]:
        """Return `max_width` and `multiplications`, from a forward pass on two rows."""
        sizes, products = [2 * self._inputs], [2 * self.parameter_count]

        def record(layer: nn.Module, _: Any, output: Any) -> None:
            if isinstance(output, Tensor):
                sizes.append(output.numel())
                weight = getattr(layer, "weight", None)
                if isinstance(weight, Tensor) and weight.dim() > 1:
                    products.append(output.numel() * weight[0].numel())

        layers = (m for m in self._module.modules() if not isinstance(m, torch.jit.ScriptModule))
        hooks = [layer.register_forward_hook(record) for layer in layers]
        with torch.no_grad():
            self._module(*self._module_inputs(torch.zeros(2, self._inputs, device=self._device)))
        for hook in hooks:
            hook.remove()
        return max(sizes) // 2, sum(products) // 2

    def _data_arguments(self) -> dict[str, Any]:
        """Return the sizes of the data that the factory has parameters for."""
        accepted = inspect.signature(self._factory).parameters
        sizes: dict[str, Any] = {"inputs": self._inputs, "outputs": self.outputs}
        if "image" in accepted:
            assert self._image, "planning refuses such a job"
            height, width, channels = self._image
            sizes["image"] = (channels, height, width)
            sizes["inputs"] -= math.prod(self._image)
        return {name: size for name, size in sizes.items() if name in accepted}


def _tensors(module: nn.Module, **options: Any) -> Tensors:
    """Leave out any buffer with infinities, such as an attention mask: it cannot be averaged."""
    buffers = {
        name: each for name, each in module.named_buffers(**options) if each.isfinite().all()
    }
    return dict(module.named_parameters(**options)) | buffers
