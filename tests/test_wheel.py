import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGES = {"src/foldwise": "foldwise"}
PACKAGES |= {name: f"foldwise/{name}" for name in ("search_spaces", "service", "trainers")}


def test_wheel_has_every_module_template_and_migration(tmp_path):
    expected = set()
    for folder, package in PACKAGES.items():
        copy = tmp_path / folder
        shutil.copytree(ROOT / folder, copy, ignore=shutil.ignore_patterns("__pycache__", ".*"))
        files = (file for file in copy.rglob("*") if file.is_file())
        expected |= {f"{package}/{file.relative_to(copy)}" for file in files}
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tmp_path)

    options = ["--no-index", "--no-deps", "--no-build-isolation", "-q", "-w", tmp_path]
    subprocess.run([sys.executable, "-m", "pip", "wheel", *options, tmp_path], check=True)

    (wheel,) = tmp_path.glob("*.whl")
    assert {name for name in zipfile.ZipFile(wheel).namelist() if "-info/" not in name} == expected
