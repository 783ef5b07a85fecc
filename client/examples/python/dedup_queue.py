"""Handles each event id once. The directory given has a file of ids for each batch."""

import sys
from pathlib import Path

import bloomsmith


def handle(event: str) -> None:
    print(event, flush=True)


client = bloomsmith.connect()
done = client.create("events:done", capacity=10_000_000, fp_rate=1e-12, window=24 * 60 * 60)

for batch in sorted(Path(sys.argv[1]).iterdir()):
    # An event may repeat within its batch.
    events = list(dict.fromkeys(batch.read_text(encoding="utf-8").splitlines()))
    fresh = [event for event, is_done in done.contains_stream(events) if not is_done]
    for event in fresh:
        handle(event)
    done.add_all(fresh)
    batch.unlink()  # Acknowledges it.
