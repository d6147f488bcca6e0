"""The members of a stack. Each knows when it joins, how its chains begin, and how they advance."""

from besovnet.engines.base import Task
from besovnet.engines.sparse.members.directions import DirectionsMember
from besovnet.engines.sparse.members.networks import NetworkMember
from besovnet.engines.sparse.members.process import ProcessMember


def members_of(task: Task) -> list[NetworkMember]:
    """They are in the order in which they join."""
    return [
        (ProcessMember if each.kernel else DirectionsMember if each.directions else NetworkMember)(
            task, number
        )
        for number, each in enumerate(task.specification.stack)
    ]
