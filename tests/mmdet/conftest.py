import pytest
from mmengine.registry import init_default_scope

import plpi_ext.mmdet  # noqa: F401


@pytest.fixture(autouse=True)
def _mmdet_scope():
    init_default_scope("mmdet")
