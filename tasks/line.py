"""The steps of the pipeline, in their order, under one import."""

# isort: off
from regrow.tasks.read import read, set_aside
from regrow.tasks.validate import validate
from regrow.tasks.recognise import recognise
from regrow.tasks.baseline import answer_on_arrival, like_for_like, recall
from regrow.tasks.examine import examine
from regrow.tasks.queue import accept, admit, hold_unusable, is_retrain_due, next_rows
from regrow.tasks.assemble import assemble
from regrow.tasks.replay import increment, replay
from regrow.tasks.select import select
from regrow.tasks.train import train
from regrow.tasks.export import export
from regrow.tasks.gate import gate
from regrow.tasks.publish import hold, publish

__all__ = [
    "accept",
    "admit",
    "answer_on_arrival",
    "assemble",
    "examine",
    "export",
    "gate",
    "hold",
    "hold_unusable",
    "increment",
    "is_retrain_due",
    "like_for_like",
    "next_rows",
    "publish",
    "read",
    "recall",
    "recognise",
    "replay",
    "select",
    "set_aside",
    "train",
    "validate",
]
