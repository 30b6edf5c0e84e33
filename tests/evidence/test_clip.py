from dataclasses import replace

import numpy as np
import open_clip
import pytest
import torch
from helpers import boxes
from safetensors.torch import load_file, save_file
from skimage import data

from plpi_ext.errors import InputError
from plpi_ext.evidence import CLIPEvidence, Query, build_evidence
from plpi_ext.evidence.clip import scene_sentence
from plpi_ext.evidence.clip_encoder import CLIPEncoder

CPU = torch.device("cpu")
NAMES = ["rocket", "coffee_cup", "cat"]


def query(image, where, context=()):
    pixels = torch.from_numpy(image).permute(2, 0, 1)
    allowed = torch.ones(len(where), len(NAMES), dtype=torch.bool)
    return Query(str(image.shape), pixels, where, allowed, context)


def prepared(cache_folder=None, **settings):
    evidence = CLIPEvidence(**settings)
    evidence.cache_folder = cache_folder
    evidence.prepare(NAMES, CPU)
    return evidence


@pytest.fixture(scope="module")
def openai_file():
    return open_clip.download_pretrained(open_clip.get_pretrained_cfg("ViT-B-32", "openai"))


def test_crops_are_named_and_remembered(tmp_path):
    wall = np.repeat(data.brick()[:300, :300, None], 3, axis=2)
    image = np.hstack(
        [data.chelsea()[:, 75:375], data.coffee()[::4, ::4].repeat(3, 0).repeat(3, 1), wall]
    )
    asked = query(image, boxes([0, 0, 300, 300], [375, 0, 675, 300], [750, 0, 1050, 300]))
    evidence = prepared(tmp_path)
    cat, both = evidence.log_likelihoods([query(data.chelsea(), boxes(75, 0, 375, 300)), asked])
    assert cat.argmax(1).tolist() == [2]
    assert both.argmax(1).tolist() == [2, 1, 3]
    assert not any(weight.requires_grad for weight in evidence.encoder.frozen.network.parameters())

    evidence.encoder.embed_images = None
    (again,) = evidence.log_likelihoods([replace(asked, boxes=asked.boxes[[2, 0]] + 5)])
    torch.testing.assert_close(again, both[[2, 0]])


def test_prompts_replace_names_and_must_name_a_class():
    evidence = prepared(prompts={"rocket": ["cat", "kitten"], "cat": "rocket"})
    (rows,) = evidence.log_likelihoods([query(data.chelsea(), boxes(75, 0, 375, 300))])
    assert NAMES[rows.argmax()] == "rocket"
    with pytest.raises(InputError, match="a prompt for 'dog'"):
        prepared(prompts={"dog": "puppy"})


def test_the_scene_is_scored_whole_for_the_allowed_classes():
    asked = query(data.chelsea(), boxes([0, 0, 9, 9], [50, 50, 90, 90]), context=[1])
    asked.allowed[:, 1] = False
    (rows,) = prepared(mode="scene").log_likelihoods([asked])
    assert rows[0].argmax() == 2 and rows[0, 1] == -torch.inf and torch.equal(rows[0], rows[1])
    assert scene_sentence(["cup", "cat"]) == "a photo of cup and cat."


@pytest.mark.parametrize("local", [False, True])
def test_openai_weights_get_quick_gelu(local, openai_file):
    encoder = CLIPEncoder("ViT-B-32", openai_file if local else "openai", None, CPU)
    activations = {type(layer).__name__ for layer in encoder.frozen.network.modules()}
    assert "QuickGELU" in activations and "GELU" not in activations


def test_a_file_of_unknown_activation_is_not_guessed(openai_file, tmp_path):
    path = tmp_path / "half.safetensors"
    save_file({key: value.half() for key, value in load_file(openai_file).items()}, path)
    with pytest.raises(InputError, match=r"half\.safetensors.*quick_gelu=True"):
        prepared(pretrained=str(path))


@pytest.mark.parametrize("settings", [dict(pretrained="lost.pt"), dict(model="ViT-Z-0")])
def test_weights_that_cannot_be_had(settings):
    with pytest.raises(InputError, match=f"cannot load CLIP.*{next(iter(settings.values()))}"):
        prepared(**settings)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (dict(type="Clip"), "choose from CLIPEvidence"),
        (dict(type="CLIPEvidence", mdoe="crop"), "mdoe.*its settings are mode"),
        (dict(type="CLIPEvidence", mode="box"), "'box'"),
    ],
)
def test_bad_settings(config, message):
    with pytest.raises(InputError, match=message):
        build_evidence(config)
