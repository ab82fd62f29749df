"""The cause of an exception, where evidence ties it to an environment. None of the user's code is run to find it."""

from __future__ import annotations

import contextlib

from .._finding import Finding
from . import actions, attributes, interfaces, networks, results
from .scene import Scene

_EXPLAINERS = (
    attributes.removed_render_mode,
    actions.masked_action,
    actions.unusual_action,
    results.wrong_unpacking,
    interfaces.other_interface,
    attributes.missing_attribute,
    results.missing_key,
    results.infos_of_a_vector,
    results.flags_of_a_vector,
    results.reset_pair,
    networks.small_image,
    networks.first_layer,
    networks.saved_model,
    networks.matrix_product,
)


def explain_crash(scene: Scene) -> Finding | None:
    for explain in _EXPLAINERS:
        with contextlib.suppress(Exception):  # a failure here must not hide the user's exception
            if finding := explain(scene):
                return finding
    return None
