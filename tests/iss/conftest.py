import pytest


@pytest.fixture(scope="session")
def trained(screen, tmp_path_factory):
    return screen.run(tmp_path_factory.mktemp("trained") / "run", iters=500)
