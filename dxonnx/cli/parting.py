"""What `blame` prints where it compares a model's layers, for want of its graph."""

from typing import TYPE_CHECKING

from dxonnx.cli.terminal import say
from dxonnx.core.words import counted, percent

if TYPE_CHECKING:
    from dxonnx.tools.blame.result import Blame, Parting


def print_parting(result: "Blame", parting: "Parting") -> None:
    pair = f"{result.candidate} and {result.reference}"
    other = result.candidate if parting.model == result.reference else result.reference
    if result.verdict == "spread":
        say(f"No layer of {pair} differs by more than their rounding explains.", "bold")
        return
    if parting.layer is None:
        say(f"{pair} part after {parting.last_agreeing}, the last layer that agrees.", "bold")
        say("The cause lies between that and the output, or in the runtime's optimisations.")
    else:
        say(f"{pair} first part at {parting.layer} of {parting.model}.", "bold")
        if parting.fused_with:
            say(f"An exporter may have fused it with {' and '.join(parting.fused_with)}.")
        if parting.error is None:
            say(f"Nothing in {other} resembles its output, as when tracing has lost a branch.")
        else:
            say(f"{parting.counterpart} in {other} differs from it by {percent(parting.error)}.")
        if parting.last_agreeing:
            say(f"They agree up to {parting.last_agreeing}. Code between the two may be the cause.")
        else:
            say("No layer before it agrees, so check that both get the same preprocessing.")
    seeds = counted(result.seeds, "seed")
    say(f"This is on the worst of {seeds}; {parting.differing_seeds} differ about as much.")
