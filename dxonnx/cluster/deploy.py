"""From a plan to workers that have loaded its models."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import psutil
import ray
from ray._private.state import available_resources_per_node

from dxonnx.audit.plan import Plan
from dxonnx.cluster.connection import check_unconnected, connect
from dxonnx.cluster.instance import local_instance
from dxonnx.cluster.pool import Pool
from dxonnx.cluster.shipping import ShippedModel
from dxonnx.cluster.sizing import Share, check_memory, default_count, divide
from dxonnx.cluster.worker import Job
from dxonnx.progress import Listener, Progress
from dxonnx.runtime.threads import thread_count


@contextmanager
def open_pool(
    plan: Plan, workers: int | None, address: str | None, listener: Listener
) -> Iterator[Pool]:
    check_unconnected(address)
    listener.progress(Progress("Starting workers"))
    shards = len(plan.subjects.shards)
    if workers and workers > shards:
        listener.note(
            f"Using {shards} of {workers} workers: each takes {plan.subjects.shard_size} seeds at "
            "a time."
        )
    with ExitStack() as stack:
        if address is None:
            count = min(workers or 1, shards)
            share = _share_of_machine(plan, count)
            local = stack.enter_context(local_instance(count, share.threads, bool(share.gpus)))
            stack.enter_context(connect(local))
            divide([ray.cluster_resources()], count, share.gpus, "this machine")
        else:
            stack.enter_context(connect(address))
            free, gpus = list(available_resources_per_node().values()), _gpus_on_cluster(plan)
            count = min(workers or default_count(free, gpus), shards)
            share = divide(free, count, gpus, f"the Ray cluster at {address}")
        pool = Pool(_job(plan, share), count, share, listener.note)
        stack.callback(pool.close)
        if (providers := pool.wait_until_ready()) != {plan.ensemble.provider}:
            note = (
                f"The workers search with {' and '.join(sorted(providers))}, and their findings "
                f"are cross-validated here with {plan.ensemble.provider}."
            )
            plan.notes.append(note)
            listener.note(note)
        yield pool


def _share_of_machine(plan: Plan, count: int) -> Share:
    check_memory(count, plan.subjects.model_bytes, psutil.virtual_memory().available)
    # Ray starts an idle process for every CPU that it is told of, so it is told of one a worker.
    gpus = int(plan.device.name == "cuda" or _demands_gpu(plan))
    return Share(1, gpus, max(1, thread_count() // count))


def _gpus_on_cluster(plan: Plan) -> int:
    offered = plan.config.search.device == "auto" and ray.cluster_resources().get("GPU", 0) > 0
    return int(offered or _demands_gpu(plan))


def _demands_gpu(plan: Plan) -> bool:
    config = plan.config
    return "cuda" in (config.search.device, *(entry.provider for entry in config.models))


def _job(plan: Plan, share: Share) -> Job:
    config = plan.config
    if not share.gpus:  # a GPU that Ray did not hand out is someone else's
        search = config.search.model_copy(update={"device": "cpu"})
        config = config.model_copy(update={"search": search})
    return Job(
        config,
        [ShippedModel.pack(file) for file in plan.subjects.files],
        plan.searcher.space,
        plan.subjects.samples,
        plan.searcher.criteria,
        share.threads,
        ray.get_runtime_context().get_node_id(),
    )
