"""Running tasks on a Dask cluster, through the interface that `parallel_map` has."""

import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeAlias

from uosr_cli.errors import InputError, missing_extra
from uosr_cli.numerics.parallel import in_turn

Mapper: TypeAlias = Callable[[Callable[[Any], Any], Any, int, str], Iterator[Any]]
_CONNECT_SECONDS = 10
_WORKER_SECONDS = 60  # for the first worker
_RETURN_SECONDS = 15  # for another, once the last has gone


def _require_uosr(client: Any, address: str) -> None:
    """Check the workers and the scheduler, which unpacks tasks too, without importing uosr."""
    question = "__import__('importlib.util').util.find_spec('uosr_cli') is not None"
    answers = {"the scheduler": client.run_on_scheduler(eval, question, {})}
    answers |= {f"the worker {name}": has for name, has in client.run(eval, question, {}).items()}
    if lacking := [name for name, has in answers.items() if not has]:
        raise InputError(
            f"at {address}, {lacking[0]} has no uosr. Install it there, with the dask extra."
        )


def _result(client: Any, future: Any) -> Any:
    """Dask would wait for ever on a cluster that has lost its last worker."""
    while True:
        with suppress(TimeoutError):
            return future.result(timeout=1)
        try:
            client.wait_for_workers(1, timeout=_RETURN_SECONDS)
        except TimeoutError:
            raise ConnectionError("it has no workers left") from None


@contextmanager
def _quiet() -> Iterator[None]:
    """Dask logs tracebacks for the failures that are reported here in one line."""
    loggers = [
        logging.getLogger(name)
        for name in ("distributed", "distributed.client", "tornado", "asyncio")
    ]
    with ExitStack() as stack:
        for logger in loggers:
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL + 1)
        yield


@contextmanager
def on_cluster(address: str | None) -> Iterator[Mapper | None]:
    if address is None:
        yield None
        return
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise missing_extra("`--scheduler`", "dask") from None

    def cluster_map(
        work: Callable[[Any], Any], items: Sequence[Any], _: int, task: str
    ) -> Iterator[Any]:
        try:
            _require_uosr(client, address)
            # Dask gives the tasks of a lost worker to the others.
            futures = [client.submit(work, item, pure=False) for item in items]
            yield from (_result(client, future) for future in in_turn(futures, task))
        except (KilledWorker, CancelledError, OSError, ImportError, RuntimeError) as error:
            raise InputError(
                f"the cluster at {address} did not finish ({str(error)[:200]}). Check that its "
                "workers are up and see the same files; a rerun keeps the parts that are done."
            ) from None

    with _quiet():
        try:
            client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"cannot reach a Dask scheduler at {address} ({error}). Start one with "
                "`dask scheduler`, or leave `--scheduler` out."
            ) from None
        with client:
            try:
                client.wait_for_workers(1, timeout=_WORKER_SECONDS)
            except TimeoutError:
                raise InputError(
                    f"{address} has no workers. Start one: dask worker {address}"
                ) from None
            yield cluster_map
