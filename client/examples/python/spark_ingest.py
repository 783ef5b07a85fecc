"""Adds each line of the text files given to the filter "users", from a Spark job."""

import os
import sys
from collections.abc import Iterable

from pyspark.sql import Row, SparkSession

import bloomsmith

# Read on the driver, since the executors may not have its variables.
SERVER = os.environ["BLOOMSMITH_SERVER"]


def ingest(rows: Iterable[Row]) -> list[int]:
    with bloomsmith.connect(SERVER) as client:
        summary = client.filter("users").bulk_add(row.value for row in rows)
    return [summary.key_count]


with bloomsmith.connect(SERVER) as client:
    client.create("users", capacity=10_000_000, fp_rate=1e-6)

spark = SparkSession.builder.appName("bloomsmith ingest").getOrCreate()
lines = spark.read.text(sys.argv[1:])
print("added", lines.rdd.mapPartitions(ingest).sum(), "keys")
spark.stop()
