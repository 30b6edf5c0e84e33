import argparse
import pickle

import numpy as np
import pytest
import torch
from mmengine.logging import MessageHub

from plpi_ext.engine.weights import load_backbone
from plpi_ext.errors import InputError
from plpi_ext.io.checkpoints import FORMAT_VERSION, read_checkpoint, stored_classes
from plpi_ext.io.run_folders import latest_checkpoint


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (dict(state_dict={}, meta=dict(plpi_format=FORMAT_VERSION + 1)), "upgrade plpi_ext"),
        (dict(state_dict={}, meta=argparse.Namespace()), "never unpickled"),
        ([1], "not a checkpoint"),
    ],
)
def test_refused_checkpoints(tmp_path, content, message):
    torch.save(content, tmp_path / "a.pth")
    with pytest.raises(InputError, match=rf"a\.pth.*{message}"):
        read_checkpoint(tmp_path / "a.pth")


@pytest.mark.parametrize("length", [0, 1, 600])
def test_cut_off_checkpoints(tmp_path, length):
    path = tmp_path / "a.pth"
    torch.save(dict(weight=torch.ones(99)), path)
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(InputError, match=r"cannot read checkpoint .*a\.pth"):
        read_checkpoint(path)


def test_the_latest_checkpoint_is_a_whole_one(tmp_path):
    for name in ("iter_9.pth", "iter_10.pth", ".partial-1-iter_11.pth", "best_iter_12.pth"):
        (tmp_path / name).touch()
    assert latest_checkpoint(tmp_path).name == "iter_10.pth"


def test_missing_backbone_weights_are_named():
    with pytest.raises(InputError, match=r"backbone weights lost\.safetensors"):
        load_backbone("lost.safetensors")


def test_a_stock_checkpoint_gives_its_weights_and_classes(tmp_path):
    layer = torch.nn.Linear(2, 3)
    messages = MessageHub("stock")
    messages.update_scalar("train/loss", 0.5)
    messages.update_info("best_score", np.float32(0.25))
    meta = dict(dataset_meta=dict(classes=("cat", "dog")), epoch=0, iter=0)
    hub = messages.state_dict()
    torch.save(dict(meta=meta, state_dict=layer.state_dict(), message_hub=hub), tmp_path / "a.pth")
    with pytest.raises(pickle.UnpicklingError):
        torch.load(tmp_path / "a.pth", weights_only=True)
    checkpoint = read_checkpoint(tmp_path / "a.pth")
    assert torch.equal(checkpoint["state_dict"]["weight"], layer.weight)
    assert stored_classes(checkpoint) == ("cat", "dog")
