"""The members of a stack. Each knows when it joins, how its chains begin, and how they advance."""

from besovnet.engines.sparse.members.directions import DirectionsMember
from besovnet.engines.sparse.members.networks import NetworkMember
from besovnet.engines.sparse.members.process import ProcessMember
from besovnet.model.specification import Member


def class_of(member: Member) -> type[NetworkMember]:
    if member.kernel:
        return ProcessMember
    return DirectionsMember if member.directions else NetworkMember
