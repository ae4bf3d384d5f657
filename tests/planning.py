"""Tests reach the planner through here, so that it can move."""

from amodalbench.runs.plan import make_plan
from amodalbench.store.request import Request


def request(method, test="tabletop", **fields):
    return Request(method=method, test=str(test), tier="smoke", **fields)


def plan(method, test="tabletop", **fields):
    return make_plan(request(method, test, **fields))
