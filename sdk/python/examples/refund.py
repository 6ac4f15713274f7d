"""An agent that refunds an order, and survives `kill -9`.

    python refund.py                                      # A scripted model, which needs no key.
    python refund.py --model anthropic/claude-sonnet-5    # Needs ANTHROPIC_API_KEY.

Add `--seconds 60`, kill it during the refund, and run it again. That call is not run again, and
the model is told that its outcome is unknown. A real model may then make a new call, so a real
refund should need an approval, or be repeatable and pass on its key.

Delete refund.db to start afresh.
"""

import argparse
from contextlib import ExitStack

from abide_sdk import Context, Runtime, tool
from abide_sdk.testing import Call, ScriptedModel

parser = argparse.ArgumentParser(description="Refund an order.")
parser.add_argument("--model", help="default: a scripted model")
parser.add_argument("--db", default="refund.db")
parser.add_argument("--seconds", type=float, default=0, help="how long the refund takes")
options = parser.parse_args()


@tool
def refund(order: int, context: Context) -> str:
    """Refund an order.

    Args:
        order: The order's number.
    """
    print(f"Refunding order {order}, with the key {context.idempotency_key}", flush=True)
    context.wait_cancelled(options.seconds)
    return f"Refunded order {order}"


with ExitStack() as stack:
    model, base_url = options.model, None
    if model is None:
        scripted = stack.enter_context(
            ScriptedModel(
                Call("refund", order=7),
                lambda request: f"The refund tool said: {request.results[-1]}",
            )
        )
        model, base_url = scripted.name, scripted.url

    with Runtime(options.db, model=model, base_url=base_url, tools=[refund]) as runtime:
        print(runtime.session("ticket-42").run("Refund order 7", id="mail-913").text)
