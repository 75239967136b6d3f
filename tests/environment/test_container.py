# ruff: noqa: F811
import pytest

from tests.support.docker import BASE, DOCKER_MARKS, engine, running_engine  # noqa: F401
from tests.support.environments import diagnosis, flavours

pytestmark = DOCKER_MARKS


@pytest.mark.long
def test_an_image_is_examined_as_its_jobs_see_it(cli, engine):
    first, second = flavours("ours-cu12", "ours-cu13")
    entry = '#!/bin/sh\necho welcome\nexport PATH=/opt/env/bin:$PATH\nexec "$@"\n'
    files = {first.name: first.data, second.name: second.data, "docker-entrypoint.sh": entry}
    install = "RUN python3 -m venv /opt/env && /opt/env/bin/pip install --no-index /*.whl"
    image = engine.derive("twins", f'{install}\nENTRYPOINT ["/docker-entrypoint.sh"]\nUSER 1000', files)
    assert list(diagnosis(cli, None, "--image", image, "--deep")) == ["file-conflict"]

    server = engine.derive("server", 'ENTRYPOINT ["sh", "-c", "sleep 600"]', base=image)
    assert list(diagnosis(cli, "/opt/env", "--image", server)) == ["file-conflict"]
    outcome = cli("doctor", "--image", server, "--env", "/absent")
    assert (outcome.status, "no Python" in outcome.err) == (2, True)
    assert engine.client.containers.list(all=True) == []


def test_a_distributions_own_python_is_healthy(cli, engine):
    assert diagnosis(cli, None, "--image", BASE, "--deep", "--probe") == {}
