import pytest

from tests.jobs.conftest import launch, project
from tests.support.programs import tool_file

__all__ = ["launch", "project"]


@pytest.fixture(params=["oldest", "newest"])
def either_jax(request):
    """A `setup` script that chooses the JAX. The newest one's environment has nothing of the bot's."""
    if request.param == "oldest":
        return "true"
    return f'export PATH="{tool_file("newest-jax/bin")}:$PATH"'
