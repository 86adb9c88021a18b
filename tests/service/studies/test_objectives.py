"""Running a command or a function for one trial."""

import contextlib
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from running import until

from foldwise import FoldwiseError
from foldwise.service.objectives.command import Command, fill, values_in
from foldwise.service.objectives.function import Function
from foldwise.service.schemas.studies import LeasedTrial


def run(objective, stop_after=None, **config):
    """The reports, and what would be told."""
    steps, reports = objective.run(LeasedTrial(id=1, config=config, attempt=1), {}), []
    try:
        reports += next(steps)
        while True:
            reports += steps.send(len(reports) >= (stop_after or float("inf")))
    except StopIteration as end:
        return [report.values for report in reports], end.value


def script(code, *arguments, objectives=("loss",), names=("x",), pattern=None):
    return Command((sys.executable, "-c", code, *arguments), names, objectives, pattern, ".", None)


@pytest.mark.parametrize(
    ("line", "loss"),
    [
        ("loss=0.31\n", 0.31),
        ('{"loss": 3e-2, "epoch": 4}', 0.03),
        ("epoch 3: train_loss=9 val/loss=8 loss = -1.5E-3, size=2", -0.0015),
        ("\x1b[32mloss=.5\x1b[0m\r\n", 0.5),
        ("The final loss=2.", 2),
        ("loss=0.25.", 0.25),
        ("loss=inf", float("inf")),
        ("loss=1,234.5", None),
        ("loss=1.2M", None),
        ("loss=info", None),
        ("--loss=3 dropout_loss=1 Namespace(loss='mse')", None),
        ('{"loss": "low"}', None),
        ('{"loss": 1', None),
        ("{'loss': 0.5, 'epoch': 1}", 0.5),
        ("{lr: 0.1} loss=0.5", 0.5),
    ],
)
def test_line_is_a_report_only_if_it_plainly_gives_the_objective(line, loss):
    assert values_in(line, ["loss"], None).get("loss") == loss


@pytest.mark.parametrize(
    ("arguments", "config", "expected"),
    [
        ("--lr {a} --n={b}", {"a": 1e-5, "b": 3}, "--lr 1e-05 --n=3"),
        ("--m {a} --n {b}", {"b": True}, "--n true"),
        ("-v --m={a} {b} f'{other}'", {"a": None, "b": "{a};$HOME"}, "-v {a};$HOME f'{other}'"),
    ],
)
def test_arguments_are_filled_as_text(arguments, config, expected):
    assert fill(arguments.split(), ["a", "b"], config) == expected.split()


def test_absent_flag_leaves_the_flag_before_it():
    assert fill(["--amp", "{a}"], ["a"], {"a": None}, flags=["a"]) == ["--amp"]


def test_last_report_is_the_result_and_objectives_may_have_lines_of_their_own():
    code = "import sys; print('size=7'); print('loss=2'); print('loss=' + sys.argv[1])"
    code += "; print('loss=99', file=sys.stderr)"

    reports, told = run(script(code, "{x}", objectives=("loss", "size")), x=0.5)

    assert [report["loss"] for report in reports] == [2, 0.5]
    assert told.values == {"loss": 0.5, "size": 7}


def test_pattern_reads_other_output():
    pattern = r"Average loss: (?P<loss>[\d.]+)"
    assert run(script("print('Average loss: 0.07, 98%')", pattern=pattern))[1].values == {
        "loss": 0.07
    }


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("print('loss=1'); raise KeyError('said')", "exited with status 1"),
        ("import os; print('said'); os.kill(os.getpid(), 9)", "killed by signal 9"),
        ("print('said')", "had the form loss=0.31"),
        ("print('said loss=1'); print('loss=nan')", "last loss is nan"),
        ("import sys; sys.stdout.buffer.write(b'\\xff' * 10**6 + b'said')", "had the form"),
    ],
)
def test_failed_command_keeps_its_output(code, cause):
    error = run(script(code))[1].error

    assert cause in error
    assert "said" in error
    assert len(error) < 10_000


def test_stopped_command_is_ended_with_its_children():
    code = (
        "import subprocess, time; child = subprocess.Popen(['sleep', '600'])\n"
        "print(f'loss={child.pid}'); time.sleep(600)"
    )

    _, told = run(script(code), stop_after=1)

    assert until(lambda: is_gone(told.values["loss"]), 20)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (script("", "--lr={y}"), "has {y}, which is not in the space"),
        (script("", pattern="(?P<other>.)"), "needs a group"),
        (Command(("no-such-program",), (), ("loss",), None, ".", None), "was not found"),
    ],
)
def test_command_that_would_always_fail_is_refused(command, message):
    with pytest.raises(FoldwiseError, match=message):
        command.check()


def train(trial):
    how = trial.config["how"]
    print(f"working on {how}")
    for epoch in range(5):
        if trial.report(epoch, loss=10 - epoch):
            break
    if how == "crash":
        os._exit(3)
    return {"raise": lambda: 1 / 0, "text": lambda: "low", "pid": os.getpid}.get(how, dict)()


def test_function_keeps_its_process_and_fails_alone_with_its_output():
    function = Function(train, ("loss",), None)

    assert run(function, stop_after=2, how="reports")[1].values == {"loss": 9}
    first = run(function, how="pid")[1]
    for how, cause in [("raise", "ZeroDivisionError"), ("text", "is not a single number")]:
        error = run(function, how=how)[1].error
        assert cause in error
        assert error.count("working on") == 1
    assert run(function, how="pid")[1] == first
    assert "status 3. Its output ends:\nworking on crash" in run(function, how="crash")[1].error
    assert run(function, how="pid")[1] != first


def is_gone(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    return True


def test_process_that_a_command_leaves_behind_is_ended():
    code = "import subprocess; print('loss=', subprocess.Popen(['sleep', '600']).pid)"

    pid = run(script(code))[1].values["loss"]

    assert until(lambda: is_gone(pid), 20)


def test_command_and_its_children_end_when_their_holder_is_killed():
    holder = subprocess.run(
        [sys.executable, "-c", HOLDER, "sh", "-c", "sleep 600 & echo a=$$ b=$!; wait"],
        stdout=subprocess.PIPE,
    )

    first, second = holder.stdout.split()
    assert until(lambda: is_gone(float(first)) and is_gone(float(second)), 20)


HOLDER = """
import os, sys
from foldwise.service.objectives.command import Command
from foldwise.service.schemas.studies import LeasedTrial
command = Command(sys.argv[1:], (), ("a", "b"), None, ".", None)
run = command.run(LeasedTrial(id=1, config={}, attempt=1), {})
print(*next(filter(None, run))[0].values.values(), flush=True)
os.kill(os.getpid(), 9)
"""


@pytest.mark.parametrize("status", [0, 3])
def test_command_that_ends_before_it_is_told_to_stop_is_judged_whole(tmp_path, status):
    code = (
        "import os, sys, time; print(f'loss={os.getpid()}')\n"
        "while not os.path.exists(sys.argv[1]): time.sleep(0.01)\n"
        f"print('loss=1'); print('size=2'); sys.exit({status})"
    )
    command = script(code, str(tmp_path / "go"), objectives=("loss", "size"))
    steps = command.run(LeasedTrial(id=1, config={}, attempt=1), {})
    (report,) = next(filter(None, steps))
    (tmp_path / "go").touch()
    until(lambda: is_gone(report.values["loss"]))

    with pytest.raises(StopIteration) as end:  # noqa: PT012
        while True:
            steps.send(True)

    assert end.value.value.values == (None if status else {"loss": 1, "size": 2})


def test_function_may_report_from_threads_amid_a_long_progress_bar():
    def train(trial):
        def report(step):
            sys.stderr.write("\r" + "#" * (2**16 - step))
            trial.report(step, loss=1)

        with ThreadPoolExecutor(4) as threads:
            list(threads.map(report, range(60)))

    reports, told = run(Function(train, ("loss",), None))

    assert (len(reports), told.values) == (60, {"loss": 1})


SCRIPT = """
import functools, multiprocessing, sys
import numpy as np
from helper import OFFSET
from foldwise.service.objectives.function import Function
from foldwise.service.schemas.studies import LeasedTrial

table = np.ones(10**6)

@functools.cache
def load():
    return table

def part(start):
    import helper
    return load()[start::2].sum() + helper.OFFSET

def train(trial):
    with multiprocessing.get_context("fork").Pool(2) as pool:
        return sum(pool.map(part, [0, 1])) + int(sys.argv[1])

for function in (train, lambda trial: OFFSET):
    run = Function(function, ("loss",), None).run(LeasedTrial(id=1, config={}, attempt=1), {})
    try:
        while True:
            next(run)
    except StopIteration as end:
        print(end.value.error or end.value.values["loss"])
"""


def test_function_from_a_plain_script_has_its_arrays_arguments_helpers_and_workers(tmp_path):
    (tmp_path / "helper.py").write_text("OFFSET = 10")
    (tmp_path / "script.py").write_text(SCRIPT)

    printed = subprocess.check_output([sys.executable, tmp_path / "script.py", "3"], text=True)

    assert printed == "1000023.0\n10.0\n"
