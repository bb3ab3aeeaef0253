"""Cut a model that is over the device's budget down to one that fits, and say what that cost."""

from dataclasses import replace

from regrow.schemas.dataset import Dataset
from regrow.schemas.facts import Answering
from regrow.schemas.manifest import Manifest, Shrunk
from regrow.schemas.settings import differences
from regrow.schemas.verdict import Check
from regrow.tasks.device import load_of
from regrow.tasks.export import Candidate, export
from regrow.tasks.model import Model
from regrow.tasks.sizing import best_size, cut_down, leaves_of, overspends
from regrow.tasks.step import task
from regrow.tasks.train import GROWTH_THAT_REOPENS_A_CHOICE, train
from regrow.wording import counted, listed

_TRIES = 5


@task(name="Shrinking the model to fit the device")
def shrink(full: Candidate, published: Manifest | None) -> Candidate:
    """If nothing fits, `full`, with the least that a model would take."""
    dataset, model = full.dataset, replace(full.model, answering=Answering())
    if len(model.labels) == 1:  # a monitor has no trees to give up
        return full
    if (standing := _standing(model, published)) and (small := _fitting(dataset, model, standing)):
        return _with_cost(small, full)
    best, least = best_size(dataset, model)
    if best and (small := _fitting(dataset, model, best)):
        return _with_cost(small, full)
    remarks = {each.code: f"; a single split takes {each.after:.3g}" for each in least}
    if model.settings.budget and load_of(least) <= 1:
        remarks = dict.fromkeys(remarks, "; the models that fit raise too many false alarms")
    gates = [
        each.model_copy(update={"detail": each.detail + remarks.get(each.code, "")}) for each in full.gates
    ]
    return full._replace(gates=gates)


def trained_as(dataset: Dataset, model: Model, shrunk: Shrunk) -> Model:
    model = cut_down(dataset, model, shrunk)
    return replace(train(dataset, model, model.to_learn_from(dataset.training)), notices=model.notices)


def _standing(model: Model, published: Manifest | None) -> Shrunk | None:
    """A close call that went the other way would be blamed on the new rows, so a size stands for a while."""
    if not (published and (shrunk := published.shrunk)):
        return None
    stands = (
        shrunk.budget == model.settings.device.budget
        and set(differences(published.settings, model.settings)) <= {"random_state"}
        and set(model.labels) <= set(published.labels)
        and len(model.trained) < GROWTH_THAT_REOPENS_A_CHOICE * shrunk.chosen_on
    )
    return shrunk if stands else None


def _fitting(dataset: Dataset, model: Model, shrunk: Shrunk) -> Candidate | None:
    """Trained on all the rows, which may take a little more room than the trials did."""
    for _ in range(_TRIES):
        candidate = export(dataset, trained_as(dataset, model, shrunk))
        if candidate.load <= 1:
            return None if overspends(model, candidate.model.evidence) else candidate
        share = 0.95 / candidate.load
        if any(each.failed and each.code == Check.DEVICE_LATENCY for each in candidate.gates):
            shrunk = shrunk.model_copy(update={"trees": max(int(shrunk.trees * share**2), 1)})
        else:
            shrunk = shrunk.model_copy(update={"leaves": max(int(leaves_of(candidate.model) * share**2), 2)})
    return None


def _with_cost(small: Candidate, full: Candidate) -> Candidate:
    model, shrunk = small.model, small.model.shrunk
    assert shrunk
    name, words, figure = ("accuracy", "accuracy", ".1%") if model.labels else ("rmse", "RMSE", ".4g")
    rows = model.evidence.answers.index
    before, after = (model.kind.score(each.model.evidence.of(rows)).values[name] for each in (full, small))
    without = f", and does without {listed(shrunk.dropped, 4)}" if shrunk.dropped else ""
    notice = (
        f"To fit the device, the model has {counted(shrunk.trees, 'tree')} of at most {shrunk.leaves:,} "
        f"leaves{without}. Its {words} is {after:{figure}}, against {before:{figure}} for the full model, "
        f"which takes {full.load:.3g} times the budget."
    )
    return small._replace(model=replace(model, notices=(*model.notices, notice)))
