"""Running tasks on a Dask cluster, through the interface that `parallel_map` has."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any, TypeAlias

from uosr_cli.errors import InputError, missing_extra
from uosr_cli.numerics.parallel import in_turn

Mapper: TypeAlias = Callable[[Callable[[Any], Any], Any, int, str], Iterator[Any]]
_CONNECT_SECONDS = 10
_WORKER_SECONDS = 60


@contextmanager
def on_cluster(address: str | None) -> Iterator[Mapper | None]:
    if address is None:
        yield None
        return
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise missing_extra("--scheduler", "dask") from None

    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot reach a Dask scheduler at {address} ({error}). Start one with "
            "`dask scheduler`, or leave --scheduler out."
        ) from None

    def cluster_map(
        work: Callable[[Any], Any], items: Sequence[Any], _: int, task: str
    ) -> Iterator[Any]:
        # Dask gives the tasks of a lost worker to the others.
        futures = [client.submit(work, item, pure=False) for item in items]
        try:
            yield from (future.result() for future in in_turn(futures, task))
        except (KilledWorker, CancelledError, OSError, ImportError) as error:
            raise InputError(
                f"the cluster at {address} did not finish ({error!r}). Check that its workers have "
                "uosr and see the same files; a rerun keeps the parts that are done."
            ) from None

    with client:
        try:
            client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        except TimeoutError:
            raise InputError(
                f"{address} has no workers. Start one: dask worker {address}"
            ) from None
        yield cluster_map
