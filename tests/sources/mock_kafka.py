"""A program that runs librdkafka's mock cluster, of two brokers on loopback, and prints their address.

Each line of its input is a JSON list: one of the cluster's C functions, which the Python client does not wrap, and its
arguments. It answers with a line.
"""

import ctypes
import json
import sys

import confluent_kafka


def in_c(argument):
    if isinstance(argument, list):
        return (ctypes.c_int * len(argument))(*argument)
    return argument.encode() if isinstance(argument, str) else ctypes.c_ssize_t(argument)


if __name__ == "__main__":
    library = ctypes.CDLL(confluent_kafka.cimpl.__file__)
    library.rd_kafka_new.restype = library.rd_kafka_mock_cluster_new.restype = ctypes.c_void_p
    library.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
    client = ctypes.c_void_p(library.rd_kafka_new(0, None, None, in_c(0)))
    cluster = ctypes.c_void_p(library.rd_kafka_mock_cluster_new(client, 2))
    print(library.rd_kafka_mock_cluster_bootstraps(cluster).decode(), flush=True)
    for name, *arguments in map(json.loads, sys.stdin):
        print(getattr(library, f"rd_kafka_mock_{name}")(cluster, *map(in_c, arguments)), flush=True)
