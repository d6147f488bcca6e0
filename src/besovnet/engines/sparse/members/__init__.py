"""The members of a stack. Each knows when it joins, how its chains begin, and how they advance."""
