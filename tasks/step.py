"""Prefect's `task`, for steps that must also run with no server: a temporary one would cost seconds."""

import logging
import time
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

from prefect import Task
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext, TaskRunContext
from prefect.utilities.annotations import quote

F = TypeVar("F", bound=Callable[..., Any])

progress = logging.getLogger("regrow.progress")


def in_flow_run() -> bool:
    """True in a flow's own code. Within a task, further steps are part of that task."""
    return FlowRunContext.get() is not None and TaskRunContext.get() is None


def task(name: str, retries: int = 0, retry_delay_seconds: float = 0) -> Callable[[F], F]:
    """Only a failure of the outside world is tried again: bad input would fail the same way."""
    return partial(  # type: ignore[return-value]
        _Step,
        name=name,
        task_run_name=name,
        retries=retries,
        retry_delay_seconds=retry_delay_seconds,
        retry_condition_fn=lambda _task, _run, state: _may_pass(state.data),
        cache_policy=NO_CACHE,
        persist_result=False,
    )


class _Step(Task):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        progress.info(self.name)
        if in_flow_run():
            # Quoted, so that Prefect neither walks nor copies tables of a million rows.
            return super().__call__(*map(quote, args), **{name: quote(each) for name, each in kwargs.items()})
        for _ in range(self.retries):
            try:
                return self.fn(*args, **kwargs)
            except Exception as error:
                if not _may_pass(error):
                    raise
                time.sleep(cast(float, self.retry_delay_seconds))
        return self.fn(*args, **kwargs)


def _may_pass(error: Any) -> bool:
    """Whether the system's error, or the one behind a message, is like a dropped share's or a timeout's."""
    lasting = FileNotFoundError, FileExistsError, NotADirectoryError, IsADirectoryError
    causes = [each for each in (error, getattr(error, "__context__", None)) if isinstance(each, OSError)]
    return any(
        (each.errno or isinstance(each, ConnectionError | TimeoutError)) and not isinstance(each, lasting)
        for each in causes
    )
