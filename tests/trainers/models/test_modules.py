import json
import textwrap
from dataclasses import replace

import numpy as np
import pytest
import torch
from samples import bars, zipped
from torch.nn import functional

from foldwise.trainers.data.npz import section
from foldwise.trainers.models.cnn import ConvBatchNorm
from foldwise.trainers.models.custom_loader import MANIFEST, load_factory
from foldwise.trainers.models.module_adapter import InvalidModule
from foldwise.trainers.training.data_cache import ProblemCache
from foldwise.trainers.training.forward import ForwardRunner
from foldwise.trainers.training.init import init_weights
from foldwise.trainers.training.row_sampler import RowSampler

CNN = {"model": "cnn", "depth": 2, "channels": 4, "layers": 1, "batch_size": 16}
AUGMENTED = {"flip": 0.5, "rotate": 10, "crop": 0.1, "brightness": 0.2, "recolor": 0.2}
NORMALISED = (
    "nn.Sequential(nn.Linear(inputs, 6), nn.BatchNorm1d(6), nn.Tanh(), nn.Linear(6, outputs))"
)


def archive(expression, preamble="", parameters="inputs, outputs"):
    source = f"import torch\nfrom torch import nn\n{textwrap.dedent(preamble)}\n"
    source += f"def make({parameters}):\n    return {expression}\n"
    return zipped({"mine.py": source, MANIFEST: json.dumps({"factory": "mine:make"})})


def with_custom_model(problem, *source, **options):
    return replace(problem, code={"mine": archive(*source, **options)})


@pytest.fixture
def image_problem(make_problem_of):
    images, labels = bars(180)
    return make_problem_of(labels, images=images[..., None])


def test_fold_models_equal_a_plain_torch_loop_with_batch_statistics(
    make_problem, make_config, train
):
    problem = with_custom_model(make_problem("multiclass", rows=160), NORMALISED)
    hparams = {"model": "mine", "epochs": 1, "batch_size": 16, "sampling": "in_order", "l2": 0.01}
    hparams |= {"optimizer": "sgd", "momentum": 0.5, "learning_rate": 0.1}
    cache, config = ProblemCache(problem, torch.device("cpu")), make_config(**hparams)
    sampler = RowSampler(cache.problem, config, is_refit=False)
    runner = ForwardRunner(cache, config, sampler.batch_rows)
    initial = init_weights(runner, sampler.rngs).views

    trained = section(train(problem, **hparams).artifacts, "parameters")

    for model, fold in enumerate(problem.splits.folds):
        module = load_factory(problem.code["mine"])(inputs=runner.encoder.width, outputs=3)
        state = module.state_dict()
        module.load_state_dict(
            {n: initial[f"module.{n}"][model].view(state[n].shape) for n in state}
        )
        groups = [
            {"params": [p], "weight_decay": 0.01 * (p.dim() > 1)} for p in module.parameters()
        ]
        optimizer = torch.optim.SGD(groups, 0.1, momentum=0.5)
        for rows in np.resize(fold.train, sampler.epoch_rows).reshape(-1, 16):
            x = runner.inputs(rows[None], np.array([model]))[0]
            optimizer.zero_grad()
            functional.cross_entropy(
                module(x), torch.tensor(problem.targets.values[rows])
            ).backward()
            optimizer.step()
        for name, expected in module.state_dict().items():
            np.testing.assert_allclose(
                trained[f"module.{name}"][model, 0], expected.flatten(), atol=1e-5
            )


@pytest.mark.parametrize(
    "optimizer", ["adam", "adamw", "sgd", "delta_bar_delta", "lbfgs", "levenberg_marquardt"]
)
def test_every_optimizer_trains_the_cnn(image_problem, train, optimizer):
    rate = 0.1 if optimizer in ("sgd", "delta_bar_delta") else 0.02
    result = train(image_problem, **CNN, optimizer=optimizer, learning_rate=rate, epochs=25)

    assert result.test.mean < 0.6 * np.log(3)


def test_newton_trains_a_small_module_and_refuses_a_large_one(make_problem, train):
    problem = make_problem("binary", rows=300)

    result = train(
        with_custom_model(problem, "nn.Linear(inputs, outputs)"), model="mine", optimizer="newton"
    )

    assert result.test.mean < 0.5
    with pytest.raises(InvalidModule, match="at most 1,000 weights"):
        train(
            with_custom_model(problem, NORMALISED.replace("6", "99")),
            model="mine",
            optimizer="newton",
        )


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_dropout_and_augmentation_repeat_across_a_checkpoint(
    image_problem, make_trainer, precision
):
    problem, hparams = (
        replace(image_problem, precision=precision),
        CNN | AUGMENTED | {"dropout": 0.3},
    )
    whole, first = make_trainer(problem, **hparams), make_trainer(problem, **hparams)
    list(whole.run())
    next(epoch for epoch in first.run() if epoch and epoch.number == 2)
    torch.rand(5)

    resumed = make_trainer(problem, checkpoint=first.checkpoint(), **hparams)
    list(resumed.run())

    assert resumed.is_resumed
    assert resumed.result().test == whole.result().test


def test_the_cnns_folded_normalisation_equals_torchs():
    ours, x = ConvBatchNorm(2, 3, 3, 2), torch.randn(8, 2, 6, 6) + 1
    theirs = torch.nn.BatchNorm2d(3)
    for each in (ours.scale, theirs.weight, ours.shift, theirs.bias):
        each.data = torch.tensor([0.5, -1, 2])

    for is_training in (True, False):
        expected = theirs.train(is_training)(functional.conv2d(x, ours.weight, None, 2, 1))
        torch.testing.assert_close(ours.train(is_training)(x), expected)


def test_only_training_rows_are_augmented(image_problem, train):
    frozen = {"layers": 1, "learning_rate": 1e-30}

    assert train(image_problem, **frozen, **AUGMENTED).test == train(image_problem, **frozen).test
    assert train(image_problem, layers=1, **AUGMENTED).test != train(image_problem, layers=1).test


@pytest.mark.parametrize("shape", [(1, 1, 1), (5, 40, 3), (70, 33, 2)])
@pytest.mark.parametrize("depth", [1, 5])
def test_the_cnn_takes_any_shape_and_other_columns(make_problem, train, shape, depth):
    problem = make_problem("regression", rows=40)
    images = np.random.default_rng(0).random((40, *shape), dtype=np.float32)
    problem = replace(problem, inputs=replace(problem.inputs, images=images))

    result = train(problem, **CNN | AUGMENTED | {"depth": depth, "epochs": 1})

    assert np.isfinite(result.test.mean)


def test_a_last_batch_of_one_row_does_not_break_batch_normalisation(make_problem, train):
    problem = with_custom_model(make_problem(), NORMALISED)
    longest = max(len(fold.train) for fold in problem.splits.folds)

    assert np.isfinite(train(problem, model="mine", batch_size=longest - 1).test.mean)


def test_frozen_tied_unused_lazy_and_recurrent_parts(make_problem, train):
    odd = """
        class Odd(nn.Module):
            def __init__(self, outputs):
                super().__init__()
                self.first, self.memory = nn.LazyLinear(4), nn.GRU(4, 4, batch_first=True)
                self.frozen, self.unused = nn.Linear(4, 4).requires_grad_(False), nn.Linear(2, 2)
                nn.init.constant_(self.frozen.weight, 0.25)
                self.a, self.b, self.last = nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(4, outputs)
                self.b.weight, self.scale = self.a.weight, nn.Parameter(torch.tensor(1.0))
                self.register_buffer("calls", torch.tensor(0.0))

            def forward(self, x):
                if self.training:
                    self.calls = self.calls + 1
                x = self.memory(self.first(x)[:, None])[0][:, 0]
                return (self.last(self.a(x) + self.b(x) + self.frozen(x)) * self.scale)[:, 0]
    """
    problem = with_custom_model(make_problem(rows=300), "Odd(outputs)", odd)

    result = train(problem, model="mine", epochs=15, l2=0.001, weight_decay=0.001)

    parameters = section(result.artifacts, "parameters")
    assert result.test.mean < 0.5
    assert (parameters["module.frozen.weight"] == 0.25).all()
    assert "module.b.weight" not in parameters
    assert (parameters["module.calls"].ravel() == 5 * result.artifacts["best/epoch"]).all()


PLAIN = """
    from torch.nn.utils.parametrizations import spectral_norm
    from torch.utils.checkpoint import checkpoint

    class Net(nn.Module):
        def __init__(self, inputs, wrap=lambda layer: layer, call=lambda layer, x: layer(x)):
            super().__init__()
            self.first = nn.Sequential(wrap(nn.Linear(inputs, 8)), nn.Tanh())
            self.last, self.call = wrap(nn.Linear(8, 1)), call
            self.register_buffer("mask", torch.tensor([0.0] * 7 + [-torch.inf]))

        def forward(self, x):
            return self.last((self.call(self.first, x) + self.mask).relu()).squeeze()
"""


def test_masks_spectral_norms_and_recomputed_layers(make_problem, train):
    def loss(expression):
        problem = with_custom_model(make_problem(rows=300), expression, PLAIN)
        return train(problem, model="mine", epochs=15, schedule="cosine").test.mean

    recomputed = "lambda layer, x: checkpoint(layer, x, use_reentrant=False)"
    assert loss(f"Net(inputs, call={recomputed})") == pytest.approx(loss("Net(inputs)"), abs=1e-6)
    assert loss("Net(inputs, wrap=spectral_norm)") < 0.6


def test_a_running_minimum_cannot_carry_one_folds_rows_to_another(make_problem, train):
    source = """
    class Net(nn.Linear):
        def __init__(self, inputs):
            super().__init__(inputs, 1)
            self.register_buffer("lowest", torch.tensor(torch.inf))

        def forward(self, x):
            if self.training:
                self.lowest = torch.minimum(self.lowest, x.min())
            return super().forward(x)
    """

    with pytest.raises(InvalidModule, match="buffer lowest starts with infinities"):
        train(with_custom_model(make_problem(), "Net(inputs)", source), model="mine", epochs=1)


def test_a_module_that_squeezes_predicts_one_row(make_problem, make_config):
    cache = ProblemCache(
        with_custom_model(make_problem(), "Net(inputs)", PLAIN), torch.device("cpu")
    )
    config = make_config(model="mine")
    runner = ForwardRunner(cache, config, 32)
    weights = init_weights(runner, RowSampler(cache.problem, config, False).rngs)

    one, three = (runner.predict(weights, [np.arange(count)] * 4) for count in (1, 3))

    np.testing.assert_allclose(one, np.array(three)[:, :1], atol=1e-6)


def test_an_custom_image_model_may_call_view(image_problem, train):
    viewing = """
        class Viewing(nn.Sequential):
            def forward(self, images):
                return self[1](self[0](images).relu().view(len(images), -1))
    """
    expression = "Viewing(nn.Conv2d(image[0], 4, 3), nn.LazyLinear(outputs))"
    problem = with_custom_model(image_problem, expression, viewing, parameters="image, outputs")

    assert train(problem, model="mine", epochs=10).test.mean < 0.6


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("nn.Linear(inputs, 7)", r"shape \(2, 7\).*here \(2, 1\)"),
        ("'a module'", "returned <class 'str'>"),
        ("nn.Linear(inputs, outputs).requires_grad_(False)", "no parameters"),
    ],
)
def test_an_unfit_module_is_explained(make_problem, train, expression, message):
    with pytest.raises(InvalidModule, match=message):
        train(with_custom_model(make_problem(), expression), model="mine")


def test_two_versions_of_one_module_live_side_by_side():
    first, second = (load_factory(archive("VERSION", f"VERSION = {n}")) for n in (1, 2))

    assert [each(inputs=0, outputs=0) for each in (first, second, first)] == [1, 2, 1]
    with pytest.raises(ModuleNotFoundError):
        import mine  # noqa: F401
