"""The steps of the pipeline, in their order, under one import."""

# ruff: noqa: F401, I001
from regrow.tasks.read import read, set_aside
from regrow.tasks.validate import validate
from regrow.tasks.recognise import recognise
from regrow.tasks.baseline import answer_on_arrival, like_for_like, load_baseline, open_published
from regrow.tasks.examine import examine
from regrow.tasks.queue import admit, if_accepted, is_retrain_due, next_rows
from regrow.tasks.assemble import assemble
from regrow.tasks.replay import increment, replay
from regrow.tasks.choose import lacks_relations
from regrow.tasks.train import select, train
from regrow.tasks.export import export
from regrow.tasks.shrink import shrink
from regrow.tasks.gate import gate
from regrow.tasks.hold import hold, hold_unusable
from regrow.tasks.publish import publish
