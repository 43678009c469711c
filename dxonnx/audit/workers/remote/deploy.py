"""From a connection to workers that have loaded the models."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

import ray

from dxonnx.audit.workers.remote.actor import Job
from dxonnx.audit.workers.remote.order import Order
from dxonnx.audit.workers.remote.pool import Pool
from dxonnx.audit.workers.remote.shipping import ShippedModel
from dxonnx.audit.workers.remote.sizing import Nodes, default_count, divide
from dxonnx.audit.workers.worker import demands_gpu, provider_notes


@contextmanager
def deploy(order: Order, note: Callable[[str], None]) -> Iterator[Pool]:
    recipe, config = order.recipe, order.recipe.config
    offered = config.search.device == "auto" and ray.cluster_resources().get("GPU", 0) > 0
    free, on_gpus = _free_resources(), offered or demands_gpu(recipe)
    count = min(order.workers or default_count(free, on_gpus), order.shards)
    share = divide(free, count, on_gpus, f"the Ray cluster at {order.address}")
    if not on_gpus:  # a GPU that Ray did not hand out is someone else's
        search = config.search.model_copy(update={"device": "cpu"})
        recipe = replace(recipe, config=config.model_copy(update={"search": search}))
    models = [ShippedModel.pack(model.open()) for model in order.models]
    job = Job(recipe, models, share.cpus, ray.get_runtime_context().get_node_id())
    with closing(Pool(job, count, share, note)) as pool:
        pool.notes = provider_notes(pool.wait_until_ready(), order.provider)
        yield pool


def _free_resources() -> Nodes:
    """Ray's public API tells only what each machine has, and not how much of it is in use."""
    try:
        from ray._private.state import available_resources_per_node
    except ImportError:
        return [node["Resources"] for node in ray.nodes() if node["Alive"]]
    return list(available_resources_per_node().values())
