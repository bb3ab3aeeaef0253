"""One step ahead on three series: the regression forest, an LSTM, and a blend of the two.

Both train on the same windows. The latest sixth of the training windows stops the LSTM and sets the blend's
weight, so the forest is fitted twice: without those windows for the weight, then on all of them.
"""

import copy
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import root_mean_squared_error
from threadpoolctl import threadpool_limits

from benchmarks.datasets import Split
from benchmarks.measure import arguments, show
from benchmarks.quantities import LAGS, series_split
from regrow import NonlinearForestRegressor

_UNITS, _BATCH, _RATE = 64, 128, 2e-3
# After this many epochs with no gain the rate is cut to a third; after the second number, training ends.
_SLOW_AFTER, _STOP_AFTER, _MOST_EPOCHS = 3, 10, 100


def lstm_forecasts(split: Split, cut: int, checkpoint: Path) -> tuple[np.ndarray, np.ndarray, float]:
    """Forecasts for the training windows from `cut` on and for the test windows, and the processor seconds.

    The network adds to a linear function of the latest step, which spares it from learning persistence.
    """
    import torch

    torch.set_num_threads(1)
    torch.manual_seed(0)
    centre, scale = split.X_train[:cut, -1].mean(axis=0), split.X_train[:cut, -1].std(axis=0)
    X, X_test = (torch.tensor((part - centre) / scale, dtype=torch.float32) for part in split[:2])
    y = torch.tensor((split.y_train - centre[0]) / scale[0], dtype=torch.float32)
    network = torch.nn.ModuleList(
        [torch.nn.LSTM(X.shape[2], _UNITS, batch_first=True), torch.nn.Linear(_UNITS + X.shape[2], 1)]
    )
    optimiser = torch.optim.Adam(network.parameters(), _RATE)

    def forecast(windows: torch.Tensor) -> torch.Tensor:
        latest = windows[:, -1]
        return latest[:, 0] + network[1](torch.cat([network[0](windows)[0][:, -1], latest], dim=1))[:, 0]

    state = {"losses": [], "seconds": 0.0}
    if checkpoint.exists():
        state = torch.load(checkpoint)
        network.load_state_dict(state["network"])
        optimiser.load_state_dict(state["optimiser"])
    losses = state["losses"]
    while len(losses) < _MOST_EPOCHS and (stale := np.argmin(losses[::-1] or [0])) < _STOP_AFTER:
        began = time.process_time()
        if stale and stale % _SLOW_AFTER == 0:
            optimiser.param_groups[0]["lr"] /= 3
        torch.manual_seed(len(losses))
        for rows in torch.randperm(cut).split(_BATCH):
            optimiser.zero_grad()
            torch.nn.functional.mse_loss(forecast(X[rows]), y[rows]).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimiser.step()
        with torch.no_grad():
            losses.append(torch.nn.functional.mse_loss(forecast(X[cut:]), y[cut:]).item())
        if losses[-1] == min(losses):
            state["best"] = copy.deepcopy(network.state_dict())
        state["seconds"] += time.process_time() - began
        torch.save(state | {"network": network.state_dict(), "optimiser": optimiser.state_dict()}, checkpoint)
    network.load_state_dict(state["best"])
    with torch.no_grad():
        held_out, test = (centre[0] + scale[0] * forecast(part).numpy() for part in (X[cut:], X_test))
    return held_out, test, state["seconds"]


def compare(split: Split, checkpoint: Path) -> dict[str, float]:
    cut = len(split.y_train) * 5 // 6
    lstm_held_out, lstm, lstm_seconds = lstm_forecasts(split, cut, checkpoint)
    X, X_test = (part[:, ::-1].reshape(len(part), -1) for part in split[:2])
    forest = NonlinearForestRegressor(random_state=0)
    held_out = forest.fit(X[:cut], split.y_train[:cut]).predict(X[cut:])
    apart = lstm_held_out - held_out
    weight = np.clip(apart @ (split.y_train[cut:] - held_out) / (apart @ apart), 0, 1)
    began = time.process_time()
    forest.fit(X, split.y_train)
    seconds, ours = time.process_time() - began, forest.predict(X_test)
    forecasts = {"regrow": ours, "LSTM": lstm, "blend": ours + weight * (lstm - ours), "last": X_test[:, 0]}
    errors = {name: root_mean_squared_error(split.y_test, each) for name, each in forecasts.items()}
    return errors | {
        "ratio to LSTM": errors["regrow"] / errors["LSTM"],
        "LSTM's weight": weight,
        "regrow s": seconds,
        "LSTM s": lstm_seconds,
    }


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("cache", type=Path, help="a folder that keeps the LSTMs between runs")
    parser.add_argument("--sets", nargs="+", choices=LAGS, default=list(LAGS))
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    with threadpool_limits(1):
        results = {
            name: compare(series_split(options.data, name), options.cache / f"lstm-{name}.pt")
            for name in options.sets
        }
    show("RMSE on the last fifth, and processor seconds to train", pd.DataFrame(results).T)


if __name__ == "__main__":
    main()
