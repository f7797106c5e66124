"""A client for --agent remote. Needs `pip install websockets`. Usage: python remote_client.py 'ADDRESS'"""

import asyncio
import json
import re
import sys
from typing import Any

import websockets


def choose_action(message: dict[str, Any]) -> dict[str, Any]:
    """Placeholder for your agent. It runs the demo's k-means."""
    match = re.search(r"(\d+) cluster.*? seed (\d+)", message.get("instruction", ""))
    if not match:
        return {"action": "finish"}
    script = f"python kmeans.py --clusters {match[1]} --seed {match[2]}"
    return {"action": "run", "args": {"command": f"echo '{script}' > run.sh && bash run.sh"}}


async def run_instance(url: str) -> None:
    async with websockets.connect(url, max_size=None) as socket:
        while (message := json.loads(await socket.recv()))["type"] != "end":
            action = await asyncio.to_thread(choose_action, message)
            await socket.send(json.dumps(action))


async def main(address: str) -> None:
    async with websockets.connect(address) as run_socket:
        try:
            await run_socket.send(json.dumps({"type": "next"}))
            while (offer := json.loads(await run_socket.recv()))["type"] != "end":
                await run_instance(offer["url"])
                await run_socket.send(json.dumps({"type": "next"}))
        except websockets.ConnectionClosedOK:
            pass


asyncio.run(main(sys.argv[1]))
