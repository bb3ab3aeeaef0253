"""Train a forest in full."""

from dataclasses import replace

from regrow.kinds.base import Examples
from regrow.schemas.dataset import Dataset
from regrow.tasks.model import Model, folds_of
from regrow.tasks.step import task


@task(name="Training")
def train(dataset: Dataset, model: Model, examples: Examples) -> Model:
    model.forest.fit(examples.X, examples.y, folds=folds_of(dataset.training))
    judged = model.examples(dataset.where(dataset.rows["judged"]))
    review = model.kind.review(model.forest, examples, judged, model.chain.sources)
    notices = (*model.notices, *review.notices)
    return replace(
        model, chosen=model.chosen | review.chosen, notices=notices, diagnosis=review.diagnosis
    ).judged_on(judged)
