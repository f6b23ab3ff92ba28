"""A counter has one name, unit and value, from a database and a trace spelled as msprof's source spells them."""

import json

import pytest

from tests.decoders.exports.uploads import KERNELS, T0, decode, kernel_database, put, rows, trace
from tests.synthetic.csv_files import microseconds

RATE, MB = "bytes/s", 1 << 20
LABELS = "INSERT INTO STRING_IDS VALUES (7, 'read'), (8, 'QoS AIC_Data');"
QOS, FREQUENCY = "QOS (eventName, bandwidth, dieId", "AICORE_FREQ (freq, dieId"
CASES = {
    "one die": (
        FREQUENCY,
        ["1800, -1"],
        "AI Core Freq",
        {"AI Core Freq": {"MHz": 1800}},
        [("AI Core Freq", "MHz", 1800)],
    ),
    "two dies": (
        FREQUENCY,
        ["1800, 0", "800, 1"],
        "AI Core Freq",
        {"AI Core Freq Die 0": {"MHz": 1800}, "AI Core Freq Die 1": {"MHz": 800}},
        [("AI Core Freq Die 0", "MHz", 1800), ("AI Core Freq Die 1", "MHz", 800)],
    ),
    "llc": (
        "LLC (llcId, mode, hitRate, throughput",
        [f"1, 7, 87.5, {2 * MB}"],
        "LLC",
        {"LLC 1 Read/Hit Rate": {"Hit Rate(%)": 0.875}, "LLC 1 Read/Throughput": {"Throughput(MB/s)": 2}},
        [("LLC 1 read hit rate", "%", 87.5), ("LLC 1 read throughput", RATE, 2 * MB)],
    ),
    "qos": (QOS, [f"8, {MB}, -1"], "QoS", {"QoS AIC_Data": {"value": 1}}, [("QoS AIC_Data bandwidth", RATE, MB)]),
    "qos by the script": (
        "QOS (eventName, bandwidth",
        [f"8, {MB}"],
        "QoS",
        {"QoS AIC_Data": {"bandwidth(MB/s)": 1}},
        [("QoS AIC_Data bandwidth", RATE, MB)],
    ),
    "qos of two dies": (
        QOS,
        [f"8, {MB}, 0", f"8, {2 * MB}, 1"],
        "QoS",
        {"QoS AIC_Data": {"die 0": 1, "die 1": 2}},
        [("QoS AIC_Data die 0 bandwidth", RATE, MB), ("QoS AIC_Data die 1 bandwidth", RATE, 2 * MB)],
    ),
    "hbm": (
        "HBM (hbmId, type, bandwidth",
        [f"3, 7, {MB}"],
        "HBM",
        {"HBM 3/Read": {"Read(MB/s)": 1}},
        [("HBM 3 read bandwidth", RATE, MB)],
    ),
    "ddr": (
        "DDR (read, write",
        [f"{MB}, {2 * MB}"],
        "DDR",
        {"DDR/Read": {"Read(MB/s)": 1}, "DDR/Write": {"Write(MB/s)": 2}},
        [("DDR read bandwidth", RATE, MB), ("DDR write bandwidth", RATE, 2 * MB)],
    ),
    "hccs": (
        "HCCS (rxThroughput, txThroughput",
        [f"{MB}, {2 * MB}"],
        "HCCS",
        {"Rx": {"Rx(MB/s)": 1}, "Tx": {"Tx(MB/s)": 2}},
        [("HCCS rx throughput", RATE, MB), ("HCCS tx throughput", RATE, 2 * MB)],
    ),
    "accelerator": (
        "ACC_PMU (accId, readBwLevel, writeOstLevel",
        ["3, 1, 2"],
        "Acc PMU",
        {"read_bandwidth": {"value": 1, "acc_id": 3}, "write_ost": {"value": 2, "acc_id": 3}},
        [("Acc PMU 3 read bandwidth level", None, 1), ("Acc PMU 3 write outstanding level", None, 2)],
    ),
    "soc": (
        "SOC_BANDWIDTH_LEVEL (l2BufferBwLevel, mataBwLevel",
        ["1, 2"],
        "Stars Soc Info",
        {name: {name: level} for name, level in (("L2 Buffer Bw Level", 1), ("Mata Bw Level", 2))},
        [("L2 buffer bandwidth level", None, 1), ("Mata bandwidth level", None, 2)],
    ),
}


def samples(path):
    part, _ = decode(path)
    found = rows(part.counters, "track", "value")
    return sorted((part.tracks[track].name, part.tracks[track].unit, value) for track, value in found)


@pytest.mark.parametrize(("table", "values", "process", "series", "expected"), CASES.values(), ids=CASES)
def test_databases_and_traces_agree(tmp_path, table, values, process, series, expected):
    name = table.split()[0]
    inserts = "".join(f"INSERT INTO {name} VALUES ({row}, 0, {T0});" for row in values)
    script = f"{LABELS} CREATE TABLE {table}, deviceId, timestampNs); {inserts}"
    events = [*json.loads(trace(KERNELS)), {"ph": "M", "pid": 9, "name": "process_name", "args": {"name": process}}]
    events += [{"ph": "C", "pid": 9, "name": key, "ts": microseconds(T0), "args": args} for key, args in series.items()]
    assert samples(kernel_database(tmp_path / "msprof.db", KERNELS, script)) == expected
    assert samples(put(tmp_path / "trace_view.json", json.dumps(events))) == expected
