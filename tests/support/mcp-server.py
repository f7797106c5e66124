"""An MCP server for tests, run in a sandbox: `mcp-server.py stdio`, or `mcp-server.py PORT` for /mcp and /sse."""

import base64
import json
import os
import queue
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n").decode()
ADD_SCHEMA = {
    "type": "object",
    "properties": {"amount": {"type": "integer"}, "label": {"anyOf": [{"type": "string"}, {"type": "null"}]}},
    "required": ["amount"],
}
TOOLS = [{"name": "add", "description": "Adds to the total.", "inputSchema": ADD_SCHEMA}] + [
    {"name": name, "inputSchema": {"type": "object"}} for name in ["screenshot", "fail", "hang", "crash"]
]
total = 0
sse_messages = queue.Queue()


def call_tool(name, arguments):
    global total
    if name == "crash":
        os._exit(1)
    if name == "screenshot":
        return {"content": [{"type": "image", "mimeType": "image/png", "data": PNG}]}
    if name == "fail":
        return {"content": [{"type": "text", "text": "It failed."}], "isError": True}
    total += arguments["amount"]
    with open("/tmp/total", "w") as file:
        file.write(str(total))
    return {"content": [{"type": "text", "text": f"{arguments.get('label', 'total')} → {total}"}]}


def answer_message(message):
    method, params = message["method"], message.get("params", {})
    if "id" not in message or params.get("name") == "hang":
        return None
    if method == "initialize":
        info = {"serverInfo": {"name": "counter", "version": "1"}, "instructions": "Count with care."}
        result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, **info}
    elif method == "tools/list":
        result = {"tools": TOOLS[1:]} if "cursor" in params else {"tools": TOOLS[:1], "nextCursor": "1"}
    else:
        result = call_tool(params["name"], params["arguments"])
    return json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}, ensure_ascii=False)


class Handler(BaseHTTPRequestHandler):
    def start_response(self, status, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def write_event(self, name, data):
        self.wfile.write(f"event: {name}\ndata: {data}\n\n".encode())

    def do_GET(self):
        global sse_messages
        if self.path != "/sse":
            return self.start_response(405)
        messages = sse_messages = queue.Queue()
        self.start_response(200, content_type="text/event-stream")
        self.write_event("endpoint", "/messages")
        while True:
            self.write_event("message", messages.get())

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.path == "/mcp/":
            return self.start_response(307, location="/mcp")
        if self.headers["authorization"] != "Bearer made-up-token":
            return self.start_response(403)
        answer = answer_message(message)
        if answer and self.path == "/mcp":
            self.start_response(200, content_type="text/event-stream")
            return self.write_event("message", answer)
        if answer:
            sse_messages.put(answer)
        self.start_response(202)


if sys.argv[1] == "stdio":
    print("A log line that is no message.", flush=True)
    for line in sys.stdin:
        if answer := answer_message(json.loads(line)):
            print(answer, flush=True)
else:
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
