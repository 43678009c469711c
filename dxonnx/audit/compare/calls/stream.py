"""The seeds in their order, each with the state that the one before it left."""

import numpy as np

from dxonnx.audit.compare.calls.caller import Caller, Result
from dxonnx.audit.compare.calls.way import Seen, Way
from dxonnx.core.records.comparison import Cause


class Stream(Way):
    """The first seed has the state of its usual call, which is zero unless the user gave one."""

    name, manner, is_neutral = "stream", "with its state fed back", False

    def __init__(self, reference: Caller, candidate: Caller) -> None:
        super().__init__(reference, candidate)
        self.is_possible = bool(reference.states)

    def run(self, seen: Seen) -> list[Result]:
        caller, results = seen.caller, []
        for usual in seen.feeds:
            feed = usual | caller.carried
            result = caller.call(feed)
            if not isinstance(result, str):
                carried = {name: result[output] for name, output in caller.states.items()}
                # The first state may be a stand-in of one value. A cache that grows is no state.
                if any(
                    np.shape(carried[name]) != np.shape(old) for name, old in caller.carried.items()
                ):
                    result = "its state changes shape from call to call."
                else:
                    caller.carried = carried
                    caller.stuck -= {n for n in carried if not np.array_equal(carried[n], usual[n])}
            results.append(result)
        return results

    def cause(self) -> Cause:
        candidate = self.candidate
        if not candidate.states:
            text = "It gives no state to feed back, so it forgets what the reference remembers."
        elif stuck := sorted(candidate.stuck):
            output = candidate.states[stuck[0]]
            text = f"Its state is not updated: {output} gives back what {stuck[0]} was given."
        else:
            fed = " and ".join(
                f"{out} fed back as {name}" for name, out in [*candidate.states.items()][:2]
            )
            text = f"Its state drifts from the reference's: with {fed}, their answers move apart."
        return Cause(
            kind="state", text=f"{text} Check how the export computes and returns the state."
        )
