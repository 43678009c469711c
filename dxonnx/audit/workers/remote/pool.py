"""The driver's side of the workers. They take shards in turn; Ray queues, restarts and retries."""

import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import ray
from ray import cloudpickle
from ray.exceptions import RayError, RayTaskError

from dxonnx.audit.shard import Event, Shard, Step
from dxonnx.audit.workers.child import POLL_SECONDS, SILENT_SECONDS
from dxonnx.audit.workers.remote.actor import STATUS, Job, Worker, versions
from dxonnx.audit.workers.remote.sizing import Share
from dxonnx.audit.workers.worker import (
    EXPECTED,
    KEPT_DYING,
    REDONE,
    RESTARTS,
    RESUME,
    explained,
    is_overdue,
)
from dxonnx.core.errors import DeviceError


@dataclass(eq=False)
class _Member:
    actor: Any
    life: str = ""
    question: Any = None  # a call of `progress` that has not been answered
    asked: float = 0

    def progress(self) -> dict[int, float]:
        """The answer to the last question, if it has come. Never waits."""
        answer: dict[int, float] = {}
        if self.question is not None:
            if not _arrived(self.question, 0):
                return answer
            try:
                answer = ray.get(self.question)
            except RayError:
                answer = {}  # the shard's own call says what went wrong
        self.question, self.asked = self.actor.progress.remote(), time.monotonic()
        return answer

    @property
    def silent(self) -> bool:
        return self.question is not None and time.monotonic() - self.asked > SILENT_SECONDS


class Pool:
    def __init__(self, job: Job, count: int, share: Share, note: Callable[[str], None]) -> None:
        self.window = 2 * count  # one shard in hand and one waiting, so that no worker idles
        self.notes: Sequence[str] = ()
        self._share, self._note = share, note
        actors = ray.remote(  # type: ignore[call-overload]
            num_cpus=share.cpus,
            num_gpus=share.gpus,
            max_restarts=RESTARTS,
            max_task_retries=-1,
            concurrency_groups={STATUS: 1},
        )(Worker)
        self._job = ray.put(job)  # held for restarts
        # Given a reference itself, Ray prints a warning that it may be gone by then.
        ticket = cloudpickle.dumps(self._job)
        self._members = [
            _Member(actors.remote(f"dxonnx-{secrets.token_hex(8)}", versions(), ticket))
            for _ in range(count)
        ]

    def wait_until_ready(self) -> set[str]:
        """Returns the providers that the workers run on."""
        providers = set()
        waiting = {member.actor.ready.remote(): member for member in self._members}
        with _explained("while it loaded the models"):
            while waiting:
                for answer in ray.wait(list(waiting), timeout=SILENT_SECONDS)[0]:
                    waiting.pop(answer).life, provider = ray.get(answer)
                    providers.add(provider)
                if self._room() < len(self._members):
                    raise DeviceError("the Ray cluster lost a machine while the workers started")
        return providers

    def start(self, shard: Shard, seconds: float | None) -> Iterator[Event]:
        deadline = None if seconds is None else time.monotonic() + seconds
        return self._events(shard, deadline, *self._submit(shard, deadline))

    def close(self) -> None:
        tidying = [member.actor.remove_files.remote() for member in self._members]
        try:
            if tidying:
                ray.wait(tidying, num_returns=len(tidying), timeout=1)
        finally:
            for member in self._members:
                ray.kill(member.actor)

    def _submit(self, shard: Shard, deadline: float | None) -> tuple[_Member, Any]:
        member = self._members[shard.number % len(self._members)]
        return member, member.actor.search.remote(shard, deadline)

    def _events(
        self, shard: Shard, deadline: float | None, member: _Member, result: Any
    ) -> Iterator[Event]:
        done = 0.0
        with _explained(f"on shard {shard.number + 1}", f". {RESUME}"):
            while True:
                if member not in self._members:
                    member, result = self._submit(shard, deadline)
                if _arrived(result, POLL_SECONDS):
                    break
                done = max(done, member.progress().get(shard.number, 0))
                yield Step(done)
                if not member.silent:
                    continue
                if is_overdue(shard, deadline):
                    yield Step(0, out_of_time=True)
                    return
                if self._room() < len(self._members):
                    self._retire(member)
            life, events = ray.get(result)
        if life != member.life:
            member.life = life
            self._note(REDONE)
        yield from events

    def _retire(self, member: _Member) -> None:
        """Ray would wait for ever for a place to restart it in."""
        ray.kill(member.actor)
        self._members.remove(member)
        if not self._members:
            raise DeviceError(f"the Ray cluster has lost every worker's machine. {RESUME}")
        self._note(f"The cluster lost a machine. Workers left: {len(self._members)}.")

    def _room(self) -> int:
        return self._share.room([node["Resources"] for node in ray.nodes() if node["Alive"]])


def _arrived(reference: Any, seconds: float) -> bool:
    return bool(ray.wait([reference], timeout=seconds)[0])


@contextmanager
def _explained(when: str, advice: str = "") -> Iterator[None]:
    """Turn Ray's errors, which quote whole tracebacks, into one message."""
    try:
        yield
    except RayTaskError as error:
        if not isinstance(error.cause, EXPECTED):
            raise  # a bug, whose traceback is wanted
        with explained(when):
            raise error.cause from None
    except RayError as error:
        raise DeviceError(f"a worker was lost {when}: {_reason(str(error))}{advice}") from None


def _reason(text: str) -> str:
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    for line in reversed(lines):
        if line.startswith(("ModuleNotFoundError:", "ImportError:")):
            missing = line.partition(": ")[2]
            return f"{missing}. Install dxonnx {versions()['dxonnx']} on every machine"
    if "worker process has died" in text or "running low on memory" in text:
        return KEPT_DYING
    return lines[-1].rstrip(".") if lines else "Ray gives no reason"
