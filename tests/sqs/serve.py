"""Serves moto's SQS on a port of loopback, one request at a time.

moto's queues are not safe for threads: of two deletes at once, one can be undone. So a long poll is
made here, of short ones, to let other requests in between.

moto also goes through a whole queue several times for each message, which would take hours for 20,000.
It is spared the passes whose result it does not use.
"""

import json
import logging
import sys
import threading
import time

from moto.moto_server.werkzeug_app import create_backend_app
from moto.sqs import models
from werkzeug.serving import run_simple
from werkzeug.test import Client
from werkzeug.wrappers import Request, Response

moto = Client(create_backend_app("sqs"))
turn = threading.Lock()
# Of the request that has the turn.
now, wants_counts, counts = 0, False, {}


def count_once_if_wanted(name):
    count = getattr(models.Queue, name).fget

    def get(queue):
        if wants_counts and name not in counts:
            counts[name] = count(queue)
        return counts.get(name, 0)

    setattr(models.Queue, name, property(get))


def delete_message(queue, handle, delete=models.Queue.delete_message):
    every = queue._messages
    places = (place for place, it in enumerate(every) if it.had_receipt_handle(handle))
    place = next(places, len(every))
    queue._messages = every[place : place + 1]
    try:
        delete(queue, handle)
    finally:
        every[place : place + 1] = queue._messages
        queue._messages = every


for suffix in ["", "_delayed", "_not_visible"]:
    count_once_if_wanted("approximate_number_of_messages" + suffix)
models.Queue.delete_message = delete_message
models.Message.visible = property(lambda it: now >= it.visible_at)
models.Message.delayed = property(lambda it: now < it.delayed_until)


@Request.application
def serve(request):
    global now, wants_counts, counts
    if request.method != "POST":
        return Response("ready")
    call = json.loads(request.get_data())
    wait = call.get("WaitTimeSeconds", 0)
    if wait:
        call["WaitTimeSeconds"] = 0
    end = time.monotonic() + wait
    headers = [it for it in request.headers if it[0] not in ("Content-Length", "Host")]
    while True:
        with turn:
            now, counts = models.unix_time_millis(), {}
            wants_counts = request.headers["X-Amz-Target"].endswith(".GetQueueAttributes")
            answer = moto.post("/", base_url=request.host_url, headers=headers, data=json.dumps(call))
        if time.monotonic() >= end or answer.status_code != 200 or b"ReceiptHandle" in answer.data:
            return Response(answer.data, answer.status, answer.headers)
        time.sleep(0.25)


logging.getLogger("werkzeug").setLevel(logging.ERROR)
run_simple("127.0.0.1", int(sys.argv[1]), serve, threaded=True)
