"""LensKit's own thread pool, which is sized once in a process."""

import os

_started: list[int] = []


def start_lenskit_threads(at_most: int) -> int:
    """
    Start LensKit's pool with at most so many threads, unless it has started already.

    Returns:
        The number of threads that it has.
    """
    if _started:
        return _started[0]

    from lenskit.config import lenskit_config
    from lenskit.parallel import get_parallel_config

    # LensKit cannot be asked whether it has started, and warns if it is told to start twice.
    # So the sizes go where it looks when it starts by itself.
    settings = lenskit_config().parallel
    sizes = {
        "LK_PARALLEL__NUM_THREADS": min(settings.num_threads, at_most),
        "LK_PARALLEL__NUM_BACKEND_THREADS": min(settings.num_backend_threads, at_most),
    }
    earlier = {name: os.environ[name] for name in sizes if name in os.environ}
    os.environ.update({name: str(size) for name, size in sizes.items()})
    try:
        _started.append(get_parallel_config().num_threads)
    finally:
        for name in sizes:
            os.environ.pop(name, None)
        os.environ.update(earlier)
    return _started[0]
