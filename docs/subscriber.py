"""Prints the busiest expert of each routing event of a live job: subscriber.py RUN"""

import sys
from collections import Counter
from pathlib import Path

import events_pb2  # from: protoc -Iproto --python_out=. proto/events.proto
import zmq


def follow(run: Path) -> None:
    sockets = (run / "sockets").read_text().strip()
    socket = zmq.Context().socket(zmq.SUB)
    socket.subscribe("routing/")
    socket.subscribe("ended/")
    socket.connect(f"ipc://{sockets}/events")

    latest: dict[bytes, int] = {}
    while True:
        if not socket.poll(1000):
            if Path(sockets).exists():
                continue
            return
        topic, body = socket.recv_multipart()
        event = events_pb2.Event.FromString(body)
        if event.HasField("ended"):
            return
        if topic in latest and event.topic_sequence > latest[topic] + 1:
            print(f"missed {event.topic_sequence - latest[topic] - 1} of {topic.decode()}")
        latest[topic] = event.topic_sequence

        routing = event.routing
        for expert, tokens in Counter(routing.experts).most_common(1):
            print(f"step {routing.step} layer {routing.layer}: expert {expert}, {tokens} tokens")
            sys.stdout.flush()


if __name__ == "__main__":
    follow(Path(sys.argv[1]))
