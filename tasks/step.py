"""The one place that decides whether a step is a Prefect task or a plain call."""

import logging
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext, TaskRunContext
from prefect.utilities.annotations import quote

P = ParamSpec("P")
T = TypeVar("T")

progress = logging.getLogger("regrow.progress")


def in_flow_run() -> bool:
    """True in a flow's own code. Within a task, further steps are part of that task."""
    return FlowRunContext.get() is not None and TaskRunContext.get() is None


def step(doing: str) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Make a function a pipeline step, which is tracked in a flow run and needs no server outside one."""

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        @wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> T:
            progress.info(doing)
            if not in_flow_run():
                return function(*args, **kwargs)
            tracked: Any = task(task_run_name=doing, cache_policy=NO_CACHE, persist_result=False)(function)
            # Quoted, so that Prefect neither walks nor copies tables of a million rows.
            return tracked(*map(quote, args), **{name: quote(value) for name, value in kwargs.items()})

        return call

    return decorate
