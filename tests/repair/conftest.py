from tests.support.environments import env, own_python, shop  # noqa: F401
from tests.support.real_wheels import scratch  # noqa: F401
