import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_a_wheel_trains_a_shipped_config_outside_the_checkout(tiny, tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    ignored = shutil.ignore_patterns(".*", "build", "data", "work_dirs", "*.egg-info")
    shutil.copytree(ROOT, source, ignore=ignored)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip, "--target", site, source], check=True)
    shutil.rmtree(source)

    def run(*command):
        environment = os.environ | dict(PYTHONPATH=str(site))
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    where = "from plpi_ext.io.config_paths import SHIPPED; print(SHIPPED)"
    assert run(sys.executable, "-c", where).strip() == str(site / "plpi_ext/configs")
    assert (site / "plpi_ext/configs/d2/d2_faster_rcnn.yaml").is_file()
    run(site / "bin/plpi", "train", "supervised_cpu", "--cfg-options", *tiny)
    assert (tmp_path / "work_dirs/supervised_cpu/iter_4.pth").is_file()
