"""The viewer that an episode drives, and the handlers of the primitive and evidence actions."""

from voxtrail._viewer import answering, looking, measuring, outlining, surveying
from voxtrail._viewer.viewer import ActionBinding, Handler, Reply, Viewer
from voxtrail_actions import evidence, primitive
from voxtrail_actions.base import Action

__all__ = ["HANDLERS", "ActionBinding", "Handler", "Reply", "Viewer"]

HANDLERS: dict[type[Action], Handler] = {
    primitive.ListSeries: looking.list_series,
    primitive.SelectSeries: looking.select_series,
    primitive.ScrollToSlice: looking.scroll_to_slice,
    primitive.Sweep: surveying.sweep,
    primitive.SetWindow: looking.set_window,
    primitive.Zoom: looking.zoom,
    primitive.JumpTo: looking.jump_to,
    primitive.Fuse: looking.fuse,
    primitive.Compare: surveying.compare,
    primitive.Project: surveying.project,
    primitive.Observe: looking.observe,
    primitive.Locate: looking.locate,
    evidence.Bookmark: measuring.bookmark,
    evidence.MeasureDistance: measuring.measure_distance,
    evidence.MeasureAngle: measuring.measure_angle,
    evidence.MeasureRegion: measuring.measure_region,
    evidence.DrawMask: outlining.draw_mask,
    evidence.ListEvidence: measuring.list_evidence,
    evidence.Retract: measuring.retract,
    evidence.SubmitAnswer: answering.submit_answer,
}
