"""Recorders' exports and spreadsheets' additions give the synergies that were planted in them."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import xlsxwriter
from probes import SHARED, needs_shared
from scipy.signal import butter, sosfilt

import etude
from etude import UsageError

NAMES = ["TA", "SOL", "GM", "VL", "RF", "BF"]
WEIGHTS = np.array([[1, 0.9, 0, 0, 0.1, 0], [0, 0, 1, 0.9, 0, 0.1], [0.1, 0, 0, 0, 0.9, 1]])


def envelopes(time):
    bursts = np.exp(-((((time[:, None] - [0.2, 0.5, 0.8] + 0.5) % 1 - 0.5) / 0.08) ** 2))
    return bursts @ WEIGHTS + 0.01 * (1 + np.sin(time[:, None] * np.arange(11, 17)))


def raw(rate, seconds=3):
    time, band = np.arange(seconds * rate) / rate, (20, min(300, 0.45 * rate))
    noise = np.random.default_rng(0).normal(size=(len(time), 6))
    return time, envelopes(time) * sosfilt(butter(2, band, "band", fs=rate, output="sos"), noise, 0)


TIME = np.arange(300) / 100
CLEAN = envelopes(TIME).round(5)


def saved(rows, name="t.csv", separator=",", encoding="utf-8"):
    lines = (separator.join("" if x is None else str(x) for x in row) for row in rows)
    Path(name).write_text("\n".join(lines) + "\n", encoding)
    return name


def workbook(rows, name):
    with xlsxwriter.Workbook(name) as book:
        sheet = book.add_worksheet()
        for i, row in enumerate(rows):
            sheet.write_row(i, 0, row)
    return name


def side_by_side(columns, pad=None):
    return [[x[i] if i < len(x) else pad for x in columns] for i in range(max(map(len, columns)))]


def assert_planted(file, within=0.999, **options):
    found = etude.synergies(file, **options)
    assert (found.method, found.count, len(found.names)) == ("nmf", 3, 6)
    cosines = found.weights @ WEIGHTS.T / np.linalg.norm(WEIGHTS, axis=1)
    assert cosines.max(0).min() > within
    return found


STATISTICS = {
    "sum": CLEAN.sum(0),
    "Avg": CLEAN.mean(0).round(3),
    "Mean (mV)": CLEAN.mean(0),
    "St. Dev.": CLEAN.std(0, ddof=1).round(4),
    "Peak": CLEAN.max(0),
    "median": np.median(CLEAN, 0),
}


@pytest.mark.parametrize("margin", ["none", "time", "labels in time", "labels", "index"])
@pytest.mark.parametrize(
    ("top", "bottom"),
    [([], ["sum"]), (["Peak"], []), ([], ["Avg", "St. Dev.", "Peak"]), (["sum"], ["median"])],
)
def test_summary_rows_are_no_samples(margin, top, bottom):
    labels = [*top, *(TIME if "time" in margin else [None] * 300), *bottom]
    labels = [None if margin == "time" and isinstance(x, str) else x for x in labels]
    labels = range(len(labels)) if margin == "index" else labels
    rows = [*(STATISTICS[x] for x in top), *CLEAN, *(STATISTICS[x] for x in bottom)]
    rows = [["time" * ("time" in margin), *NAMES], *([x, *y] for x, y in zip(labels, rows))]  # noqa: B905
    file = saved([row[margin == "none" :] for row in rows])
    np.testing.assert_array_equal(etude.load(file)["observation"], CLEAN)


def test_totals_of_trials_above_the_names_and_across_muscles_are_left_out():
    rows = [["trial", *NAMES, "Total"]]
    for i, part in enumerate(np.split(CLEAN, 3)):
        rows += [*([i, *x, x.sum()] for x in part), [f"{i} Total", *part.sum(0), part.sum()]]
    assert len(assert_planted(saved(rows)).activations) == 300
    assert len(assert_planted(saved([CLEAN.max(0), NAMES, *CLEAN])).activations) == 300
    assert len(assert_planted(saved([NAMES, *CLEAN, 3 * CLEAN.sum(0), [1] * 6])).activations) == 300


@pytest.mark.parametrize("timed", [False, True])
def test_unlabelled_sums_between_trials_are_left_out(timed):
    parts = np.split(np.c_[TIME, CLEAN], [80, 200])
    rows = [row for part in parts for row in (*part, [None, *part.sum(0)[1:]])]
    rows = [["time", *NAMES], *rows, [None, *CLEAN.sum(0)]]
    file = saved([row[not timed :] for row in rows])
    np.testing.assert_array_equal(etude.load(file)["observation"], CLEAN)


def test_people_events_and_efforts_named_like_statistics_stay():
    labels, values = (
        ["Ann", "Max", "Min", "SD", "Bo", "25%", "50%", "peak", "Al", "max"],
        CLEAN[::31],
    )
    rows = [["who", *NAMES], *([x, *y] for x, y in zip(labels, values, strict=True))]
    for summaries in ([], [["Mean", *values.mean(0)], ["SD", *values.std(0).round(1)]]):
        file = saved([*rows[:-1], *summaries] if summaries else rows)
        assert len(etude.synergies(file, count=2).activations) == 10 - bool(summaries)


def test_each_persons_peak_is_left_out():
    rows = [["who", *NAMES]]
    for who, part in zip(("Ann", "Bo"), np.split(CLEAN, 2), strict=True):
        rows += [*([who, *x] for x in part), ["Peak", *1.5 * part.max(0)]]
    assert len(assert_planted(saved(rows)).activations) == 300


def test_a_muscle_called_t_is_no_clock():
    assert_planted(saved([["time", "T", *NAMES[1:]], *np.c_[TIME, CLEAN]]))


def test_samples_that_resemble_summaries_stay():
    ramp = np.linspace(0, 1, 50)[:, None] * [1, 2, 3, 4]
    wave = 2 + np.sin(np.arange(200)[:, None] * np.pi / 20 * [1, 2, 1, 3])
    for values in (ramp, ramp.clip(0, 0.9), wave, np.vstack([0 * CLEAN[0], CLEAN])):
        assert etude.load(saved([NAMES[: values.shape[1]], *values])).lengths == (len(values),)
    events = ([t, "peak" * (i % 100 == 20), *x] for i, (t, x) in enumerate(zip(TIME, CLEAN)))  # noqa: B905
    assert etude.load(saved([["time", "event", *NAMES], *events])).lengths == (300,)


@pytest.mark.parametrize(
    ("rate", "clock", "change"),
    [
        (1000, 1, lambda x: (2048 + 900 * x).round()),
        (2000, 1, lambda x: (np.arange(32000, 32600, 100) + 9000 * x).round()),
        (2000, 1000, lambda x: 1.65 + x / 10),
        (1000, 1, lambda x: x + 3 * np.sin(np.arange(len(x)) / 500)[:, None]),
        (1000, 1, np.abs),
        (200, 1, lambda x: (100 * x).round()),
        (1000, None, lambda x: x),
        (4000, None, lambda x: (512 + 200 * x).round()),
        (1000, None, np.abs),
        (2000, 1000, np.abs),
    ],
    ids=[
        *("12 bits", "16 bits", "ms", "drift", "rectified", "armband", "no time", "fast, no time"),
        *("rectified, no time", "rectified, ms"),
    ],
)
def test_raw_emg_is_filtered(rate, clock, change):
    time, values = raw(rate)
    rows = [["time", *NAMES], *np.column_stack([time * (clock or 1), change(values)])]
    found = assert_planted(saved([x[not clock :] for x in rows]), 0.96, count=3)
    assert found.r2 > 0.75 and found.dt == (pytest.approx(1 / rate) if clock else None)


def test_a_joint_angle_among_raw_emg_is_no_muscle():
    time, values = raw(1000)
    assert_planted(saved([["t", *NAMES, "knee"], *np.c_[time, values, 40 * np.sin(time)]]), 0.96)


def test_other_signals_are_not_taken_for_raw_emg():
    rng, time = np.random.default_rng(0), np.arange(3000) / 1000
    noisy = envelopes(time) + 0.03 * rng.random((3000, 6))
    for values in (noisy, CLEAN, rng.random((3000, 6)), rng.random((3000, 6)) ** 4):
        for options in ({}, {"rate": 1000}):
            assert not etude.synergies(values, count=1, **options).findings["notes"]
    assert not etude.synergies(rng.normal(size=(3000, 6))).findings["notes"]
    assert not etude.synergies(raw(1000)[1], filter=False).findings["notes"]
    with pytest.raises(UsageError, match=r"too slow.*--rate.*--no-filter"):
        etude.synergies(raw(1000)[1], rate=50)


def test_slow_movements_and_spike_counts_are_not_taken_for_raw_emg():
    rng, time = np.random.default_rng(0), np.arange(3000) / 10
    speeds = sosfilt(butter(3, (0.4, 1.5), "band", fs=10, output="sos"), rng.normal(size=(6, 3000)))
    speeds = (speeds * np.repeat(rng.choice([0.05, 0.4, 1], 20), 150)).T
    together = speeds[:, :3] @ WEIGHTS
    for values in (together, np.abs(together)):
        assert not etude.synergies(values, count=3).findings["notes"]
    logged = etude.synergies(saved([["time", *NAMES], *np.c_[time, speeds]]), count=3)
    assert (logged.method, logged.dt) == ("pca", pytest.approx(0.1))
    spikes = rng.poisson(2 * envelopes(time / 100))
    assert not etude.synergies(spikes, count=3, rate=1000).findings["notes"]


@pytest.mark.parametrize("method", [None, "nmf"])
def test_ripple_below_zero_still_gets_nmf(method):
    assert_planted(saved([NAMES, *(CLEAN - 0.012)]), method=method)


RATES = (100, 150, 125, 100, 150, 75)
CLOCKS = [np.arange(3 * rate) / rate for rate in RATES]
CHANNELS = [envelopes(time)[:, i] for i, time in enumerate(CLOCKS)]
SWAY = np.sin(np.arange(120) / 3)


def emgworks(pad=None, clock="X[s]"):
    header = [x for name in NAMES for x in (clock.format(name), f"{name}: EMG [V]")]
    columns = [x for pair in zip(CLOCKS, CHANNELS, strict=True) for x in pair]
    header, columns = [*header, clock.format("IMU"), "IMU: ACC.X"], [*columns, TIME[:120], SWAY]
    return [["Label: TA: EMG Sampling frequency: 1e+002"], header, *side_by_side(columns, pad)]


def discover(timed, packed):
    rows, columns = [[], [], [], []], []
    for name, rate, time, channel in zip(NAMES, RATES, CLOCKS, CHANNELS, strict=True):
        own = [("EMG 1", "mV", rate, time, channel), ("ACC X", "G", 40, np.arange(120) / 40, SWAY)]
        blanks = [] if packed else [None] * (1 + 2 * timed)
        rows[0] += [name, *blanks]
        rows[1] += ["sensor mode: 55", *blanks]
        for kind, unit, hertz, clock, values in own:
            rows[2] += [f"{kind} Time Series (s)"] * timed + [f"{kind} ({unit})"]
            rows[3] += [None] * timed + [f"{hertz} Hz"]
            columns += [clock] * timed + [values]
    return [["Application:", "Trigno Discover"], *rows, *side_by_side(columns)]


def nexus():
    devices = ([11 + i // 2, i % 2, 700 * x[0], 3, *x] for i, x in enumerate(CLEAN))
    return [
        *(["Events"], [50], ["Subject", "Context", "Name", "Time (s)"], ["Ann", "Left", "Off", 1]),
        *([], ["Devices"], [100], [None, None, "Plate - Force", None, "Myon - Voltage"]),
        *(["Frame", "Sub Frame", "Fx", "Fy", *NAMES], [None, None, "N", "N", *"VVVVVV"], *devices),
        *(
            [],
            ["Trajectories"],
            [50],
            [None, None, *[x for m in "ABCD" for x in (f"Ann:{m}", "", "")]],
        ),
        *(["Frame", "Sub Frame", *"XYZ" * 4], [None, None, *["mm"] * 12]),
        *([11 + i, 0, *[i] * 12] for i in range(150)),
    ]


def motion_analysis():
    ranges = np.array([5000, 10000, 2500, 5000, 1250, 5000])
    counts = (1000 * CLEAN * 32768 / ranges).round().astype(int)
    return [
        *(["File_Type:", "Analog R/C ASCII"], ["BitDepth:", 16, "PreciseRate:", 100.0], [], []),
        *(["Name", *NAMES, "F1X", "M1Z"], ["Rate", *[100] * 8], ["Range", *ranges, 10000, 10000]),
        *([t, *x, i % 97 * 300, -i] for i, (t, x) in enumerate(zip(TIME, counts, strict=True))),
    ]


def noraxon():
    rows = (
        [t, "Walk", None, i % 50 // 25, 9 * x[0] - 4, *x]
        for i, (t, x) in enumerate(zip(TIME, CLEAN, strict=True))
    )
    return [
        *(["type", "name", "time_units", "frequency", "count"], ["record", "a", "s", 100, 300], []),
        ["time", "Activity", "Marker", "Sync (On)", "Ax (mG)", *(f"RT {x} (µV)" for x in NAMES)],
        *rows,
    ]


LAYOUTS = {
    "EMGworks": (emgworks(), 150),
    "EMGworks padded with zeros": (emgworks(pad=0), 150),
    "a time for each muscle": (emgworks(clock="time {}"), 150),
    "numbered clocks": (
        [
            ["t1", *NAMES[:3], "t2", *NAMES[3:]],
            *side_by_side([TIME, *CLEAN.T[:3], CLOCKS[1], *envelopes(CLOCKS[1]).T[3:]]),
        ],
        150,
    ),
    "Discover": (discover(timed=False, packed=False), 150),
    "Discover with times": (discover(timed=True, packed=False), 150),
    "Discover 1.6": (discover(timed=False, packed=True), 150),
    "Discover 1.6 with times": (discover(timed=True, packed=True), 150),
    "Nexus": (nexus(), 100),
    "Motion Analysis": (motion_analysis(), 100),
    "Noraxon": (noraxon(), 100),
    "a rate in the title": ([["Sampling rate: 100 Hz"], NAMES, *CLEAN], 100),
    "volts and millivolts": (
        [["t", *NAMES], ["s", "V", *["mV"] * 5], *np.c_[TIME, CLEAN * [1e-3, 1, 1, 1, 1, 1]]],
        100,
    ),
}


@pytest.mark.parametrize(("rows", "rate"), LAYOUTS.values(), ids=LAYOUTS)
def test_each_recorders_layout_gives_the_planted_synergies(rows, rate):
    for file in (saved(rows, "t.dat", "\t", "cp1252"), saved(rows), workbook(rows, "book.txt")):
        found = assert_planted(file)
        assert found.dt == pytest.approx(1 / rate) and len(found.activations) == 3 * rate
        assert all(x in name for x, name in zip(NAMES, found.names, strict=True))


def test_stacked_blocks_share_a_clock_and_name_no_person():
    recording = etude.load(saved(nexus()))
    marker = recording["observation"][:, recording.names["observation"].index("D.Z")]
    np.testing.assert_allclose(marker[:-1], np.arange(299) / 2)
    assert etude.segment("t.csv", columns=["A.*"])["segments"][-1]["end"] == 150


def test_a_column_of_remarks_changes_nothing_in_stacked_blocks():
    plain = etude.load(saved(nexus()))
    remarked = etude.load(saved([*x, *[None] * (14 - len(x)), "checked"] for x in nexus()))
    assert remarked.names == plain.names
    np.testing.assert_array_equal(remarked["observation"], plain["observation"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("name", ["TA (µV)", "knee [°]", "Soléaire", "Gesäß", "a (m/s²)", "°"])
def test_a_short_file_keeps_its_few_special_characters(encoding, name):
    file = saved([["x", "y", name], [1, 2, 3], [4, 1, 9]], encoding=encoding)
    assert etude.load(file).names["observation"] == ("x", "y", name)


def test_files_in_different_units_are_segmented_alike():
    angles = np.c_[np.abs(TIME - 1), np.abs(TIME - 2)]
    radians = saved([["hip", "knee"], ["rad"] * 2, *angles], "rad.csv")
    degrees = saved([["hip", "knee"], ["deg"] * 2, *np.degrees(angles)], "deg.csv")
    same = shutil.copy(radians, "again.csv")
    mixed, alike = (etude.segment(radians, x)["segments"] for x in (degrees, same))
    assert [x | {"file": ""} for x in mixed] == [x | {"file": ""} for x in alike]


def test_groups_ignore_letter_case():
    labels = ["Ann", "ann", "ANN ", "Bo", "bo", "BO"]
    file = saved([["who", *NAMES], *([labels[i // 50], *x] for i, x in enumerate(CLEAN))])
    assert list(etude.synergies(file, by="who", count=3).groups) == ["Ann", "Bo"]


@pytest.mark.parametrize("end", ["done", "terminated"])
def test_a_loaded_table_loses_no_column_and_ends_its_episodes(end):
    rows = ([i, i % 4 / 4, i // 4, 7, i**2, i % 4 == 3] for i in range(12))
    recording = etude.load(saved([["step", "phase", "stride", "subject", "x", end], *rows]))
    assert recording.lengths == (4, 4, 4) and recording["terminated"].sum() == 3
    assert recording.names["observation"] == ("phase", "stride", "x")
    assert recording.names["label"] == ("subject",)


def test_content_decides_what_a_file_is():
    values = {"action": CLEAN, "observation": np.c_[np.sin(TIME), CLEAN[:, 0]]}
    names = {"action": tuple(NAMES), "observation": ("a", "b")}
    recording = etude.Recording(values, names, (100, 200), dt=0.01)
    recording.save("r.csv")
    recording.save("native.txt")
    rows = [x.split(",") for x in Path("r.csv").read_text().splitlines()]
    book = workbook([rows[0], *np.array(rows[1:], float)], "r.xlsx")
    copies = [shutil.copy("r.csv", x) for x in ("r.txt", "r", "r.xls", "r.safetensors")]
    expected, cuts = etude.synergies(recording, count=2), etude.segment(recording)["segments"]
    for file in (*copies, book, shutil.copy(book, "book.csv"), "native.txt"):
        assert (etude.load(file).names, etude.load(file).lengths) == (names, (100, 200))
        np.testing.assert_allclose(etude.synergies(file, count=2).weights, expected.weights)
        assert etude.segment(file)["segments"] == [x | {"file": file} for x in cuts]
    with pytest.raises(UsageError, match="plain table"):
        etude.segment("r.txt", actions=["TA"])
    np.save("a.npy", CLEAN)
    for file in ("a.npy", shutil.copy("a.npy", "a.csv")):
        np.testing.assert_array_equal(etude.load(file)["observation"], CLEAN)
        assert etude.segment(file)["segments"][-1]["end"] == len(assert_planted(file).activations)


@needs_shared
@pytest.mark.parametrize(
    ("file", "method", "columns", "rate"),
    [
        ("lab/delsys/emgworks.csv", "nmf", 8, 1259.26),
        ("lab/delsys/discover164_mvc.csv", "nmf", 8, 2148.15),
        ("lab/delsys/discover170.csv", "nmf", 20, 2222.22),
        ("lab/vicon/nexus_export.csv", "pca", 8, 300),
        ("lab/walking/electromyography.sto", "nmf", 10, 2000),
        ("lab/walking/coordinates.mot", "pca", 39, 100),
        ("lab/walking/markers_walk.trc", "pca", 123, 100),
        ("emg/walking_raw_ID0012.csv", "nmf", 13, 1000),
    ],
)
def test_real_exports_need_no_options(file, method, columns, rate):
    found = etude.synergies(SHARED / file, count=2)
    assert (found.method, len(found.names)) == (method, columns)
    assert 1 / found.dt == pytest.approx(rate, abs=0.01)
