from tests.support.environments import env, own_python, shop  # noqa: F401
