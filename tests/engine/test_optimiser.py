import pytest
import torch

from plpi_ext.engine import GuardedOptimWrapper
from plpi_ext.errors import DivergedError


def descend(**options):
    weight = torch.nn.Parameter(torch.ones(()))
    return weight, GuardedOptimWrapper(optimizer=torch.optim.SGD([weight], lr=0.25), **options)


@pytest.mark.parametrize("loss_scaling", [False, True])
def test_a_non_finite_step_is_skipped(loss_scaling):
    weight, wrapper = descend(loss_scaling=loss_scaling)
    wrapper.update_params(weight * torch.nan)
    assert weight == 1 and wrapper.skipped_in_a_row == 1
    wrapper.update_params(weight * 2)
    assert weight == 0.5 and wrapper.skipped_in_a_row == 0


def test_the_loss_scale_falls_and_is_resumed():
    weight, wrapper = descend(loss_scaling=True)
    wrapper.update_params(weight * torch.inf)
    _, resumed = descend(loss_scaling=True)
    resumed.load_state_dict(wrapper.state_dict())
    assert resumed.scaler.get_scale() == 2**15


def test_a_diverged_run_stops():
    weight, wrapper = descend(patience=2)
    wrapper.update_params(weight * torch.inf)
    with pytest.raises(DivergedError, match="2 steps in a row"):
        wrapper.update_params(weight * torch.inf)
