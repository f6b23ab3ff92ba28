"""Small synthetic Kineto traces."""

import json


class Trace:
    def __init__(self):
        self.events, self._device_free_at = [], 0

    def host(self, name, start, duration, category="cpu_op", thread=1, **args):
        place = {"pid": 1, "tid": thread, "ts": 10**6 + start, "dur": duration}
        self.events.append({"ph": "X", "cat": category, "name": name, **place, "args": args})

    def frame(self, name, start, duration):
        self.host(name, start, duration, "python_function")

    def launch(self, name, at, duration=10, thread=1):
        start, correlation = max(at + 2, self._device_free_at), len(self.events) + 1
        self.host("cudaLaunchKernel", at, 1, "cuda_runtime", thread, correlation=correlation)
        args = {"correlation": correlation, "stream": 7, "device": 0}
        place = {"pid": 0, "tid": 7, "ts": 10**6 + start, "dur": duration}
        self.events.append({"ph": "X", "cat": "kernel", "name": name, **place, "args": args})
        self._device_free_at = start + duration

    def upload(self, client):
        return client.ready(client.send_bytes(json.dumps({"traceEvents": self.events}).encode(), "trace.json"))
