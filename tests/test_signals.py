"""A window's features against plain numpy, and recordings in each format."""

import subprocess

import numpy as np
import pandas as pd
import pytest
import scipy
import soundfile
from nptdms import ChannelObject, TdmsWriter

from regrow.bearings import RATE, recording
from regrow.delivery.recordings import flaws_of, in_windows
from regrow.errors import InputError
from regrow.export.graph import Graph
from regrow.schemas.facts import Waveform
from regrow.schemas.settings import FLAW, RECORDING, Settings
from regrow.signals.features import add_features, features_of
from regrow.signals.windows import Featurer, Index, plan
from tests.plant import PYTHONS

SAMPLES = np.column_stack([recording("outer_race", 1800, 1, seed, severity=4) for seed in (0, 1)])


def waveform(window=4096, channels=("a", "b")):
    signal = Waveform(column="file", speed="rpm", rate=RATE, window=window, channels=list(channels))
    return signal.model_copy(update={"features": [each.name for each in features_of(signal)]})


def features(samples, signal, rpm=1800):
    found = Featurer(signal, Settings(target="y")).features(
        in_windows(np.float32(samples), signal.window), rpm
    )
    return pd.DataFrame(found, columns=signal.features).iloc[0]


@pytest.mark.parametrize("window", [4096, 3000])
def test_statistics_and_bands_are_what_numpy_gives(window):
    found, x = features(SAMPLES + 3, waveform(window)), SAMPLES[:window, 1].astype(float)
    x = x - x.mean()
    expected = [x.var(), scipy.stats.kurtosis(x, fisher=False), (x**2).max() / x.var()]
    names = ["b rms (dB)", "b kurtosis (dB)", "b crest factor (dB)"]
    np.testing.assert_allclose(found[names], 10 * np.log10(expected), atol=0.01)
    power = np.abs(np.fft.rfft(x * scipy.signal.get_window("hann", window), 4096)) ** 2
    edges = np.unique(np.round(1 + 2048 * np.linspace(0, 1, 33) ** 1.6)).astype(int)
    bands = 10 * np.log10(np.add.reduceat(power, edges[:-1]) / power.sum())
    np.testing.assert_allclose(found.filter(like="b spectrum"), bands, atol=0.01)


@pytest.mark.parametrize("rpm", [1200, 2400])
def test_a_defect_shows_at_its_order_whatever_the_speed(rpm):
    samples = recording("inner_race", rpm, 1, 0, severity=4)[:, None]
    found = features(samples, waveform(8192, ["a"]), rpm)
    assert found.filter(like="envelope order")[7:].idxmax() == "a envelope order 5 (dB)"
    assert found.filter(like="a order").idxmax() == "a order 1 (dB)"
    assert features(samples, waveform(8192, ["a"]), np.nan).filter(like="order").isna().all()


def test_amplitude_and_phase_between_channels():
    angle = 2 * np.pi * 50 * np.arange(4096) / RATE
    found = features(np.column_stack([2 * np.cos(angle), np.cos(angle - np.pi / 3)]), waveform())
    assert found[["a over b (dB)", "a in phase with b", "a ahead of b"]].tolist() == pytest.approx(
        [6.02, 0.5, 0.866], abs=0.06
    )


@pytest.mark.parametrize("python", PYTHONS)
def test_every_runtime_makes_the_same_features(python, tmp_path):
    graph, signal = Graph(), waveform()
    graph.output("features", add_features(graph, signal, signal.features[::-1]), np.float32, ["rows", None])
    (tmp_path / "m.onnx").write_bytes(graph.model().SerializeToString())
    np.savez(tmp_path / "in.npz", samples=in_windows(SAMPLES, 4096), speed=np.float32([1800, 1800]))
    script = (
        "import numpy, onnxruntime; session = onnxruntime.InferenceSession('m.onnx'); "
        "numpy.save('out', session.run(None, dict(numpy.load('in.npz')))[0])"
    )
    subprocess.run([python, "-c", script], cwd=tmp_path, check=True)
    np.testing.assert_allclose(np.load(tmp_path / "out.npy")[0, ::-1], features(SAMPLES, signal), atol=0.01)


def test_flaws():
    x, angle = SAMPLES[:4096, 0], np.arange(4096) / 40
    sound = [x, np.round(30 * np.sin(angle)), np.sin(angle) > 0.9, np.round(x * 100)]
    flawed = {
        "clipped": x.clip(-0.3, 9),
        "silent": 0 * x + 1,
        "missing samples": np.where(angle == 1, np.nan, x),
    }
    assert flaws_of(np.float32([*sound, *flawed.values()])[..., None], 1500).tolist() == [""] * 4 + list(
        flawed
    )


def write_tdms(path):
    with TdmsWriter(path) as writer:
        writer.write_segment(
            [
                ChannelObject("rig", name, SAMPLES[:, at], {"wf_increment": 1 / RATE})
                for at, name in enumerate("ab")
            ]
        )


def write_table(path, **clock):
    table = pd.DataFrame({**clock, "a": SAMPLES[:, 0].astype(float), "b": SAMPLES[:, 1].astype(float)})
    table.to_csv(path, index=False, sep=";", decimal=",")


WRITERS = {
    "a.wav": (lambda path: soundfile.write(path, SAMPLES, RATE, "FLOAT"), {}),
    "a.npy": (lambda path: np.save(path, SAMPLES.T), {"rate": RATE}),
    "a.npz": (lambda path: np.savez(path, x=SAMPLES, fs=RATE), {}),
    "a.mat": (lambda path: scipy.io.savemat(path, {"rig": {"gs": SAMPLES, "sr": RATE, "rate": 25}}), {}),
    "b.mat": (
        lambda path: scipy.io.savemat(
            path, {"X9_FE": SAMPLES[:, 1], "X9_BA": -SAMPLES[:, 1], "X9_DE": SAMPLES[:, 0]}
        ),
        {"rate": RATE, "channels": ["*DE", "*FE"]},
    ),
    "a.tdms": (write_tdms, {}),
    "a.csv": (lambda path: write_table(path, **{"Time (s)": np.arange(RATE) / RATE}), {}),
    "c.csv": (
        lambda path: write_table(
            path, **{"t [ms]": (np.arange(RATE) + RATE * (np.arange(RATE) > 9000)) / 12}
        ),
        {},
    ),
    "d.csv": (lambda path: write_table(path, at=pd.to_datetime(np.arange(RATE) / RATE, unit="s")), {}),
    "e.csv": (
        lambda path: path.write_text("a,b\ng,g\n" + "".join(f"{a},{b}\n" for a, b in SAMPLES.tolist())),
        {"rate": RATE},
    ),
    "b.csv": (lambda path: write_table(path, time=np.arange(RATE) / RATE * 1000), {"rate": RATE}),
}


def windows(folder, *names, **signal):
    settings = Settings(target="y", signal={"column": "file", "speed": "rpm", "window": 4096, **signal})
    index = Index(pd.DataFrame({"file": names, "rpm": 1800.0, "y": "ok"}), folder / "index.csv")
    return Featurer(found := plan([index], settings, True), settings).windows(index)[0], found


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_windows(name, tmp_path):
    write, needs = WRITERS[name]
    write(tmp_path / name)
    table, signal = windows(tmp_path, name, **needs)
    assert (signal.rate, len(table), set(table[FLAW])) == (RATE, 2, {""})
    np.testing.assert_allclose(table[signal.features].iloc[0], features(SAMPLES, waveform()), atol=1e-3)
    for setting in needs:
        with pytest.raises(InputError, match=f"signal.{setting}"):
            windows(tmp_path, name, **{each: needs[each] for each in needs if each != setting})


def test_named_channels_are_found_in_any_order_and_a_copy_is_the_same_recording(tmp_path):
    write_tdms(tmp_path / "a.tdms")
    pd.DataFrame(SAMPLES[:, ::-1].astype(float), columns=["b", "a"]).to_csv(tmp_path / "a.csv", index=False)
    assert windows(tmp_path, "a.tdms", "a.csv", rate=RATE)[0][RECORDING].nunique() == 1


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: soundfile.write(path, SAMPLES, 48_000), "has 48000 samples a second"),
        (
            lambda path: soundfile.write(path, SAMPLES[:, 0], RATE),
            "this model takes 'channel 1' and 'channel 2'",
        ),
        (lambda path: path.write_bytes(b"RIFF"), "b.wav cannot be read"),
        (lambda path: None, "b.wav does not exist"),
    ],
)
def test_a_recording_that_does_not_fit_is_refused(write, message, tmp_path):
    soundfile.write(tmp_path / "a.wav", SAMPLES, RATE)
    write(tmp_path / "b.wav")
    with pytest.raises(InputError, match=message):
        windows(tmp_path, "a.wav", "b.wav")


def test_a_long_recording_is_cut_across_its_blocks(tmp_path):
    samples = np.resize(SAMPLES, (600_000, 2))
    soundfile.write(tmp_path / "a.wav", samples, RATE, "FLOAT")
    table, signal = windows(tmp_path, "a.wav", window=3000)
    np.testing.assert_allclose(
        table[signal.features].iloc[199], features(samples[-3000:], waveform(3000)), atol=1e-3
    )


def test_a_table_is_never_misread(tmp_path):
    currents = pd.DataFrame({"time": np.arange(RATE) / RATE, "R": SAMPLES[:, 0], "T": SAMPLES[:, 1]})
    currents.to_csv(tmp_path / "a.csv", index=False)
    assert windows(tmp_path, "a.csv", rate=RATE)[1].channels == ["R", "T"]
    for table, message in (
        (currents[::2], "but signal.rate is 12000"),
        (currents.rename(columns={"T": "DE"}), "this model takes"),
    ):
        table.to_csv(tmp_path / "b.csv", index=False)
        with pytest.raises(InputError, match=message):
            windows(tmp_path, "a.csv", "b.csv", rate=RATE)


def test_counts_are_not_mixed_with_scaled_samples(tmp_path):
    soundfile.write(tmp_path / "a.wav", SAMPLES, RATE)
    np.save(tmp_path / "b.npy", (SAMPLES * 1000).astype(np.int16))
    with pytest.raises(InputError, match="as whole numbers"):
        windows(tmp_path, "a.wav", "b.npy", rate=RATE)
