import pytest
import torch
from torch import nn

from plpi_ext.core.ema import ramped_decay, restore_broken_buffers, update_teacher
from plpi_ext.core.schedule import unlabelled_ramp


def network():
    return nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2))


def test_update_by_hand_with_batch_norm_statistics():
    teacher, student = network(), network()
    student(torch.randn(8, 2) + 3)
    before = {key: value.clone() for key, value in teacher.state_dict().items()}
    update_teacher(teacher, student, 0.9)
    for key, new in student.state_dict().items():
        expected = 0.9 * before[key] + 0.1 * new if new.is_floating_point() else new
        torch.testing.assert_close(teacher.state_dict()[key], expected)


def test_early_teacher_is_the_mean_of_the_students():
    teacher, students = network(), [network() for _ in range(5)]
    for updates, student in enumerate(students):
        update_teacher(teacher, student, ramped_decay(updates, 0.999))
    mean = torch.stack([student[0].weight for student in students]).mean(0)
    torch.testing.assert_close(teacher[0].weight, mean)
    assert ramped_decay(5000, 0.999) == 0.999


def test_only_broken_statistics_are_restored():
    teacher, student = network(), network()
    student[1].running_var.copy_(torch.tensor([torch.nan, 5]))
    restore_broken_buffers(student, teacher)
    assert student[1].running_var.tolist() == [1, 5]


@pytest.mark.parametrize(
    ("step", "weight"), [(0, 0), (5000, 0), (5500, 0.25), (7000, 1), (90000, 1)]
)
def test_burn_in_and_ramp(step, weight):
    assert unlabelled_ramp(step, burn_in=5000, ramp=2000) == weight


def test_ramp_switched_off():
    assert [unlabelled_ramp(step, burn_in=1, ramp=0) for step in (0, 1)] == [0, 1]
