import pytest
from mmdet.registry import MODELS
from mmengine.config import Config

from plpi_ext.demo.collages import data_options
from plpi_ext.engine.config_files import load_config
from plpi_ext.io.config_paths import SHIPPED
from plpi_ext.mmdet.expansion import expand

DETECTION = sorted(path.stem for path in SHIPPED.glob("*.py") if not path.stem.startswith("iss_"))


@pytest.mark.parametrize("name", DETECTION)
def test_every_config_builds(name, collages):
    cfg = expand(load_config(name, data_options(collages)))
    model = MODELS.build(cfg.model)
    detector = getattr(model, "student", model)
    assert getattr(detector, "roi_head", detector).bbox_head.num_classes == 5
    assert bool(hasattr(model, "labelling") and model.labelling.sources) == ("plepi" in name)
    if "plepi" in name and "gpu" not in name:
        assert len((SHIPPED / f"{name}.py").read_text().splitlines()) <= 15


@pytest.mark.parametrize(
    ("percent", "steps", "drop"),
    [(1, 90000, 60000), (2, 90000, 60000), (5, 180000, 120000), (10, 180000, 120000)],
)
def test_the_whole_recipe_is_in_the_config(collages, percent, steps, drop):
    cfg = expand(load_config(f"pseco_plepi_coco{percent}p", data_options(collages)))
    assert (cfg.train_cfg.max_iters, cfg.param_scheduler[1].milestones) == (steps, [drop])
    (hook,) = cfg.custom_hooks
    assert (hook.burn_in, hook.ramp, hook.ema_decay) == (5000, 2000, 0.999)
    folds = [part.fold for part in cfg.train_dataloader.dataset.datasets]
    assert folds == [dict(percent=percent, seed=1)] * 2


def test_an_expanded_config_runs_as_it_is(tiny_semi, tmp_path):
    cfg = expand(load_config("pseco_plepi_cpu", tiny_semi))
    cfg.dump(tmp_path / "saved.py")
    assert expand(Config.fromfile(tmp_path / "saved.py")).to_dict() == cfg.to_dict()
